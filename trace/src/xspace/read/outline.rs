//! A first pass over the file that finds its planes and lines. Events come before the metadata
//! that names them, so they cannot be read in one.

use super::source::{Source, Span};
use super::wire::{Field, Numbered, take_short};
use crate::xspace::names::RANGE_TREE_PLANE;
use crate::xspace::schema::{line, plane, space};
use crate::{Fault, parallel};

/// For guessing how much work a line is before its events are counted.
const TYPICAL_EVENT_BYTES: u64 = 32;

#[derive(Default)]
pub struct Space {
    pub planes: Vec<Plane>,
    /// Its errors and warnings.
    pub notes: Vec<String>,
    pub hostnames: Vec<String>,
}

#[derive(Default)]
pub struct Plane {
    pub name: String,
    pub lines: Vec<Line>,
    pub event_metadata: Vec<Span>,
    pub stat_metadata: Vec<Span>,
    pub stats: Vec<Span>,
}

#[derive(Default)]
pub struct Line {
    pub id: u64,
    pub name: String,
    pub timestamp_ns: i64,
    pub event_count: usize,
    pub span: Span,
}

impl Space {
    pub fn read(source: &mut Source<'_>) -> Result<Self, Fault> {
        let mut found = Self::default();
        let mut rest = 0..source.size();
        while let Some(field) = source.next_field(&mut rest)? {
            match field {
                (space::PLANES, Field::Bytes(at)) => found.planes.push(Plane::read(source, at)?),
                (space::ERRORS | space::WARNINGS, Field::Bytes(at)) => {
                    found.notes.push(source.text(at)?);
                }
                (space::HOSTNAMES, Field::Bytes(at)) => found.hostnames.push(source.text(at)?),
                _ => {}
            }
        }
        let lines = found.planes.iter_mut().flat_map(|plane| &mut plane.lines);
        let events =
            |line: &&mut Line| ((line.span.end - line.span.start) / TYPICAL_EVENT_BYTES) as usize;
        let surveyed = parallel::map(lines, events, |line| line.survey(source));
        surveyed.into_iter().collect::<Result<(), _>>()?;
        Ok(found)
    }

    pub fn plane(&self, name: &str) -> Option<&Plane> {
        self.planes.iter().find(|plane| plane.name == name)
    }
}

impl Plane {
    fn read(source: &mut Source<'_>, mut rest: Span) -> Result<Self, Fault> {
        let mut found = Self::default();
        // The tree is long, and tells us nothing that the nesting of host events does not.
        while found.name != RANGE_TREE_PLANE
            && let Some(field) = source.next_field(&mut rest)?
        {
            match field {
                (plane::NAME, Field::Bytes(at)) => found.name = source.text(at)?,
                (plane::LINES, Field::Bytes(span)) => found.lines.push(Line {
                    span,
                    ..Line::default()
                }),
                (plane::EVENT_METADATA, Field::Bytes(at)) => found.event_metadata.push(at),
                (plane::STAT_METADATA, Field::Bytes(at)) => found.stat_metadata.push(at),
                (plane::STATS, Field::Bytes(at)) => found.stats.push(at),
                _ => {}
            }
        }
        Ok(found)
    }
}

impl Line {
    /// Fills in all but the span.
    fn survey(&mut self, source: &Source<'_>) -> Result<(), Fault> {
        let (source, mut rest) = (&mut source.part(&self.span), self.span.clone());
        let mut events = 0;
        let mut count = |_: &[u8]| {
            events += 1;
            Ok(())
        };
        while let Some(field) = visit_events(source, &mut rest, &mut count)? {
            match field {
                (line::ID, Field::Number(id)) => self.id = id,
                (line::NAME, Field::Bytes(at)) => self.name = source.text(at)?,
                (line::TIMESTAMP_NS, Field::Number(ns)) => self.timestamp_ns = ns as i64,
                _ => {}
            }
        }
        self.event_count = events;
        Ok(())
    }

    /// Hands each event's bytes to `visit`.
    #[inline(always)]
    pub fn for_each_event(
        &self,
        source: &Source<'_>,
        mut visit: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (source, mut rest) = (&mut source.part(&self.span), self.span.clone());
        while visit_events(source, &mut rest, &mut visit)?.is_some() {}
        Ok(())
    }
}

/// Visits the events that `rest` begins with, and returns the field after them.
#[inline(always)]
fn visit_events(
    source: &mut Source<'_>,
    rest: &mut Span,
    visit: &mut impl FnMut(&[u8]) -> Result<(), Fault>,
) -> Result<Option<Numbered<Span>>, Fault> {
    let mut at_hand: &[u8] = &[];
    loop {
        let before = at_hand.len();
        let event = match take_short(&mut at_hand, line::EVENTS) {
            Some(event) => {
                rest.start += (before - at_hand.len()) as u64;
                event
            }
            None => match source.next_field(rest)? {
                Some((line::EVENTS, Field::Bytes(at))) => {
                    source.bytes(at.clone())?;
                    at_hand = source.at_hand(rest);
                    source.at_hand(&at)
                }
                other => return Ok(other),
            },
        };
        visit(event)?;
    }
}
