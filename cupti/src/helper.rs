//! A thread for calls that have no time limit of their own, so that the caller can give up.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, PoisonError, mpsc};
use std::time::{Duration, Instant};

use gpuscope_journal::os::spawn_quietly;
use gpuscope_journal::sync::Lock;

/// How often a caller that waits gets to do something else.
const SLICE: Duration = Duration::from_millis(50);

type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Helper {
    jobs: mpsc::Sender<Job>,
    progress: Arc<(Lock<Progress>, Condvar)>,
}

/// Jobs are numbered from 1, and run in order.
#[derive(Default)]
struct Progress {
    given: u64,
    done: u64,
    last_abandoned: u64,
}

impl Helper {
    pub(crate) fn spawn(name: &str) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let progress = Arc::<(Lock<Progress>, Condvar)>::default();
        let helper = Self {
            jobs,
            progress: progress.clone(),
        };
        spawn_quietly(name, move || {
            for job in queue {
                // The panic has been printed, and later jobs must still run.
                let _ = catch_unwind(AssertUnwindSafe(job));
                progress.0.lock().done += 1;
                progress.1.notify_all();
            }
        })?;
        Ok(helper)
    }

    /// Runs `job`, and says whether it ended by `deadline`. If not, it still runs to its end.
    /// `meanwhile` is called now and then during the wait.
    pub(crate) fn run(
        &self,
        deadline: Instant,
        job: impl FnOnce() + Send + 'static,
        mut meanwhile: impl FnMut(),
    ) -> bool {
        let (progress, changed) = &*self.progress;
        let number = {
            let mut progress = progress.lock();
            if self.jobs.send(Box::new(job)).is_err() {
                return false;
            }
            progress.given += 1;
            progress.given
        };
        loop {
            let slice = deadline
                .saturating_duration_since(Instant::now())
                .min(SLICE);
            let waited =
                changed.wait_timeout_while(progress.lock(), slice, |now| now.done < number);
            let (mut progress, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if progress.done >= number {
                return true;
            }
            if Instant::now() >= deadline {
                progress.last_abandoned = progress.last_abandoned.max(number);
                return false;
            }
            drop(progress);
            meanwhile();
        }
    }

    /// Whether a job that was given up on has yet to end, so that a new one would wait behind it.
    pub(crate) fn is_behind(&self) -> bool {
        let progress = self.progress.0.lock();
        progress.done < progress.last_abandoned
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_overstays_is_given_up_on_until_it_ends() {
        let helper = Helper::spawn("helper").unwrap();
        let (release, released) = mpsc::channel();
        assert!(!helper.run(Instant::now(), move || released.recv().unwrap(), || ()));
        assert!(helper.is_behind());

        release.send(()).unwrap();
        assert!(helper.run(Instant::now() + Duration::from_secs(300), || (), || ()));
        assert!(!helper.is_behind());
    }
}
