//! Reads the Chrome trace JSON that PyTorch's profiler, Kineto, has written since 2020.
//!
//! Real files are not always valid JSON, so the outer object and the array of events are walked
//! here, and a value that does not parse costs only itself.

mod category;
mod event;
mod header;
mod importer;
mod plain;
mod scalar;
mod scanner;
mod times;
mod work;

use std::io::Read;

use gpuscope_trace::{Fault, FileErrorKind, LossCause, Trace};

use self::category::Category;
use self::event::Event;
use self::header::Header;
use self::importer::Importer;
use self::plain::PlainEvents;
use self::scalar::Json;
use self::scanner::{Flaw, Scanner, parse};

const EVENTS_KEY: &str = "traceEvents";

/// A file with this many flaws before its first event is something else.
const PATIENCE: u64 = 1000;

/// How much text is checked for UTF-8 at once, in the hope that its events are plain.
const BATCH_BYTES: usize = 16 << 10;

/// Where in the document the text is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Members,
    Events,
    Complete,
    Cut,
}

/// Reads text that begins with `{` or `[`, after any white space.
pub fn read(input: impl Read) -> Result<Trace, Fault> {
    let mut scanner = Scanner::new(input);
    let is_bare_array = scanner.peek_past(b' ')? == Some(b'[');
    scanner.advance(1);
    let mut reader = Reader {
        scanner,
        importer: Importer::new(),
        header: Header::default(),
        is_bare_array,
        has_events_key: false,
        events: 0,
        flaws: 0,
        first_flaw: 0,
    };
    let mut part = if is_bare_array {
        Part::Events
    } else {
        Part::Members
    };
    loop {
        part = match part {
            _ if reader.events == 0 && reader.flaws > PATIENCE => return Err(not_a_trace()),
            Part::Members => reader.read_member()?,
            Part::Events => reader.read_event()?,
            Part::Complete | Part::Cut => return reader.finish(part == Part::Cut),
        };
    }
}

fn not_a_trace() -> Fault {
    let cause = "not a trace: it begins as JSON does, but holds no trace events";
    Fault::new(FileErrorKind::Foreign, cause)
}

struct Reader<R> {
    scanner: Scanner<R>,
    importer: Importer,
    header: Header,
    is_bare_array: bool,
    has_events_key: bool,
    events: u64,
    flaws: u64,
    first_flaw: u64,
}

impl<R: Read> Reader<R> {
    fn read_member(&mut self) -> Result<Part, Fault> {
        match self.scanner.peek_past(b',')? {
            None => return Ok(Part::Cut),
            Some(b'}') => {
                self.scanner.advance(1);
                return Ok(Part::Complete);
            }
            Some(_) => {}
        }
        let mut key = String::new();
        let mut outcome = self.scanner.take(|text| {
            let length;
            (key, length) = parse(text)?;
            Ok(length)
        })?;
        if outcome.is_ok() {
            if self.scanner.peek_past(b':')? == Some(b'[') && key == EVENTS_KEY {
                self.scanner.advance(1);
                self.has_events_key = true;
                return Ok(Part::Events);
            }
            outcome = self.scanner.take(|text| {
                let (value, length) = parse::<Json<'_>>(text)?;
                self.header.note(&key, value);
                Ok(length)
            })?;
        }
        match outcome {
            Ok(()) => Ok(Part::Members),
            Err(Flaw::Unfinished) => Ok(Part::Cut),
            Err(Flaw::Invalid) => {
                self.count_flaw(self.scanner.position(), LossCause::BrokenEvent);
                self.recover(Part::Members)
            }
        }
    }

    fn read_event(&mut self) -> Result<Part, Fault> {
        match self.scanner.peek_past(b',')? {
            None => return Ok(Part::Cut),
            Some(b']') => {
                self.scanner.advance(1);
                return Ok(if self.is_bare_array {
                    Part::Complete
                } else {
                    Part::Members
                });
            }
            Some(_) => {}
        }
        if self.read_plain_events()? {
            return Ok(Part::Events);
        }
        let position = self.scanner.position();
        let (mut understood, mut category) = (false, Category::Unknown);
        let outcome = self.scanner.take(|text| {
            let (event, length) = parse::<Event<'_>>(text)?;
            let has_phase = !event.phase.text().is_empty();
            self.events += u64::from(has_phase);
            // Some writers end the array with `{}`.
            understood = if has_phase {
                self.importer.add(&event)
            } else {
                category = Category::of(&event.category.text());
                length == 2
            };
            Ok(length)
        })?;
        match outcome {
            Ok(()) if understood => {}
            Ok(()) => self.count_flaw(position, category.loss()),
            Err(Flaw::Unfinished) => return Ok(Part::Cut),
            Err(Flaw::Invalid) => {
                let cause = Category::of_broken(self.scanner.ahead()?).loss();
                self.count_flaw(position, cause);
                return self.recover(Part::Events);
            }
        }
        Ok(Part::Events)
    }

    /// Returns whether there were any.
    fn read_plain_events(&mut self) -> Result<bool, Fault> {
        let ahead = self.scanner.ahead()?;
        let mut events = PlainEvents::new(&ahead[..ahead.len().min(BATCH_BYTES)]);
        let (mut length, mut flaw) = (0, None);
        while flaw.is_none()
            && let Some((event, end)) = events.next_event()
            && !event.phase.text().is_empty()
        {
            self.events += 1;
            flaw = (!self.importer.add(event)).then_some(length as u64);
            length = end;
        }
        if let Some(offset) = flaw {
            self.count_flaw(self.scanner.position() + offset, LossCause::BrokenEvent);
        }
        self.scanner.advance(length);
        Ok(length > 0)
    }

    fn count_flaw(&mut self, position: u64, cause: LossCause) {
        if self.flaws == 0 {
            self.first_flaw = position;
        }
        self.flaws += 1;
        self.importer.builder.losses.add(cause, 1);
    }

    /// Passes invalid text in `part`, up to the next event or the next member that matters.
    fn recover(&mut self, part: Part) -> Result<Part, Fault> {
        // The last byte passed, other than white space.
        let mut last = 0;
        loop {
            let ahead = self.scanner.ahead()?;
            let Some((&byte, rest)) = ahead.split_first() else {
                let closer = if self.is_bare_array { b']' } else { b'}' };
                return Ok(if last == closer {
                    Part::Complete
                } else {
                    Part::Cut
                });
            };
            let is_key = |key: &&str| {
                let after = rest.strip_prefix(key.as_bytes());
                after.is_some_and(|after| after.starts_with(b"\""))
            };
            match (last, byte) {
                (b',', b'{')
                    if part == Part::Events && rest.trim_ascii_start().starts_with(b"\"") =>
                {
                    return Ok(Part::Events);
                }
                (b',', b'"')
                    if !self.is_bare_array
                        && (is_key(&EVENTS_KEY) || Header::KEYS.iter().any(is_key)) =>
                {
                    return Ok(Part::Members);
                }
                _ if byte.is_ascii_whitespace() => {}
                _ => last = byte,
            }
            self.scanner.advance(1);
        }
    }

    fn finish(mut self, is_cut: bool) -> Result<Trace, Fault> {
        let has_more = !is_cut && self.scanner.peek_past(b' ')?.is_some();
        let end = self.scanner.position();
        let fault = self.scanner.fault.take();
        if self.events == 0 {
            match fault {
                Some(fault) => return Err(fault),
                None if is_cut && (self.flaws == 0 || self.has_events_key) => {
                    let cause = "the JSON is cut off before its first event";
                    return Err(Fault::new(FileErrorKind::Cut, cause));
                }
                None if self.has_events_key || self.is_bare_array && self.flaws == 0 => {}
                None => return Err(not_a_trace()),
            }
        }
        let builder = &mut self.importer.builder;
        if self.flaws > 0 {
            let (count, first) = (self.flaws, self.first_flaw);
            let what = if count == 1 { "entry" } else { "entries" };
            builder.warn(format!(
                "skipped {count} broken {what}, the first at byte {first}"
            ));
        }
        if has_more {
            builder.losses.add(LossCause::BrokenEvent, 1);
            builder.warn(format!(
                "skipped what follows the end of the JSON at byte {end}"
            ));
        }
        if is_cut || fault.is_some() {
            builder.partial = true;
            builder.losses.add(LossCause::FileCut, 1);
            let cause = fault.map_or_else(|| "the JSON is cut off".into(), |f| f.to_string());
            builder.warn(format!("{cause}; the first {end} bytes of JSON were read"));
        }
        Ok(self.importer.finish(&self.header))
    }
}
