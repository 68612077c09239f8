//! Interleaved measurements, and the table that compares them.

/// One contender's measurements, a round each.
#[derive(Clone, Debug)]
pub struct Samples {
    pub name: &'static str,
    pub values: Vec<f64>,
}

pub type Contender<'a, T> = (&'static str, &'a mut dyn FnMut() -> T);

/// Measures all in turn, `rounds` times over, so that a slow spell of the machine hits them alike.
pub fn race<const N: usize>(rounds: usize, contenders: [Contender<'_, f64>; N]) -> [Samples; N] {
    take_turns(rounds, contenders).map(|(name, values)| Samples { name, values })
}

/// As [`race`], where each turn gives several figures.
pub fn race_for<const N: usize, const K: usize>(
    rounds: usize,
    contenders: [Contender<'_, [f64; K]>; N],
) -> [[Samples; K]; N] {
    take_turns(rounds, contenders).map(|(name, turns)| {
        std::array::from_fn(|figure| Samples {
            name,
            values: turns.iter().map(|turn| turn[figure]).collect(),
        })
    })
}

fn take_turns<T, const N: usize>(
    rounds: usize,
    contenders: [Contender<'_, T>; N],
) -> [(&'static str, Vec<T>); N] {
    let mut results = contenders.each_ref().map(|&(name, _)| (name, Vec::new()));
    for round in 0..rounds {
        for turn in 0..N {
            let index = (round + turn) % N;
            results[index].1.push(contenders[index].1());
        }
    }
    results
}

/// The least, the median and the greatest.
fn summary(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [0, values.len() / 2, values.len() - 1].map(|index| values[index])
}

fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().max(0.01).log10().floor()).max(0.0);
    format!("{value:.*}", decimals as usize)
}

pub struct Table {
    targets: usize,
    misses: usize,
}

impl Table {
    pub fn begin() -> Self {
        println!("| work | gpuscope | peer | ratio (range) | target | holds |");
        println!("| --- | --- | --- | --- | --- | --- |");
        Self {
            targets: 0,
            misses: 0,
        }
    }

    /// A row whose ratio, the median of the rounds' own, should be at most `limit`.
    pub fn row(
        &mut self,
        work: &str,
        unit: &str,
        ours: &Samples,
        peer: &Samples,
        limit: Option<f64>,
    ) {
        let ratios = ours
            .values
            .iter()
            .zip(&peer.values)
            .map(|(ours, peer)| ours / peer);
        let [least, ratio, greatest] = summary(ratios);
        let median = |samples: &Samples| figure(summary(samples.values.iter().copied())[1]);
        let verdict = limit.map_or(" |".to_owned(), |limit| {
            format!("≤ {limit} | {}", self.judge(ratio <= limit))
        });
        let [least, ratio, greatest] = [least, ratio, greatest].map(figure);
        println!(
            "| {work} | {} {unit} | {}: {} {unit} | {ratio} ({least}–{greatest}) | {verdict} |",
            median(ours),
            peer.name,
            median(peer)
        );
    }

    /// A row with a limit of its own, and no peer.
    pub fn absolute(&mut self, work: &str, unit: &str, value: f64, limit: f64) {
        let holds = self.judge(value <= limit);
        println!(
            "| {work} | {} {unit} | | | ≤ {limit} {unit} | {holds} |",
            figure(value)
        );
    }

    /// A row that cannot be measured here.
    pub fn skip(&self, work: &str, why: &str) {
        println!("| {work} | not measured: {why} | | | | |");
    }

    pub fn end(self) {
        println!(
            "\n{} of {} targets hold.",
            self.targets - self.misses,
            self.targets
        );
    }

    fn judge(&mut self, holds: bool) -> &'static str {
        self.targets += 1;
        self.misses += usize::from(!holds);
        if holds { "yes" } else { "**no**" }
    }
}
