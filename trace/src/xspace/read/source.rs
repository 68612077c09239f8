//! Reads protobuf fields from a slice, or from any part of a file through a small window.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crate::{Fault, FileErrorKind};

const WINDOW_BYTES: u64 = 128 << 10;

/// The most that a field's key and its number or length can take.
const HEADER_BYTES: u64 = 2 * MAX_VARINT_BYTES as u64;
const MAX_VARINT_BYTES: usize = 10;

/// A file that several threads can read, each at its own place.
pub trait Input: Sync {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl<T: Read + Seek + Send> Input for Mutex<T> {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut file = self.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(buffer)
    }
}

/// A range of bytes in the file.
pub type Span = Range<u64>;

/// A field's value. `Bytes` says where a string or a message is.
pub enum Field<Bytes> {
    Number(u64),
    Double(f64),
    Bytes(Bytes),
    /// A 32-bit value, which XSpace has no use for.
    Other,
}

/// A field with its number.
pub type Numbered<Bytes> = (u32, Field<Bytes>);

#[cold]
pub fn damaged(what: impl std::fmt::Display) -> Fault {
    let cause = format_args!("the XSpace file is damaged: {what}");
    Fault::new(FileErrorKind::Damaged, cause)
}

/// Bytes that are not protobuf.
pub struct Malformed;

impl From<Malformed> for Fault {
    fn from(Malformed: Malformed) -> Self {
        damaged("a field is not valid protobuf")
    }
}

/// prost's is not inlined, and reading is mostly this.
#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    if let [byte @ ..0x80, ref rest @ ..] = **bytes {
        *bytes = rest;
        return Ok(byte.into());
    }
    let mut value = 0;
    for index in 0..MAX_VARINT_BYTES {
        let byte = *bytes.get(index).ok_or(Malformed)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            let overflows = index == MAX_VARINT_BYTES - 1 && byte > 1;
            return if overflows { Err(Malformed) } else { Ok(value) };
        }
    }
    Err(Malformed)
}

/// Takes the first field off `bytes`, if it has that number and is a number.
#[inline(always)]
pub fn take_number(bytes: &mut &[u8], field: u32) -> Result<Option<u64>, Malformed> {
    match **bytes {
        [key, ref rest @ ..] if u32::from(key) == field << 3 => {
            *bytes = rest;
            varint(bytes).map(Some)
        }
        _ => Ok(None),
    }
}

/// Takes the first field off `bytes`, if it has that number and is a short message that is all there.
#[inline(always)]
pub fn take_short<'a>(bytes: &mut &'a [u8], field: u32) -> Option<&'a [u8]> {
    match **bytes {
        [key, length @ ..0x80, ref rest @ ..] if u32::from(key) == field << 3 | 2 => {
            let content;
            (content, *bytes) = rest.split_at_checked(length.into())?;
            Some(content)
        }
        _ => None,
    }
}

/// Takes a field's number and value off `bytes`; of a string or message, only the length.
#[inline(always)]
pub fn header(bytes: &mut &[u8]) -> Result<Numbered<u64>, Malformed> {
    let key = u32::try_from(varint(bytes)?).map_err(|_| Malformed)?;
    let field = match key & 7 {
        _ if key < 8 => return Err(Malformed),
        0 => Field::Number(varint(bytes)?),
        2 => Field::Bytes(varint(bytes)?),
        1 => {
            let (value, rest) = bytes.split_first_chunk().ok_or(Malformed)?;
            *bytes = rest;
            Field::Double(f64::from_le_bytes(*value))
        }
        5 => bytes
            .split_off(..4)
            .map(|_| Field::Other)
            .ok_or(Malformed)?,
        _ => return Err(Malformed),
    };
    Ok((key >> 3, field))
}

impl Field<u64> {
    #[inline(always)]
    fn locate<B, E>(self, find: impl FnOnce(u64) -> Result<B, E>) -> Result<Field<B>, E> {
        Ok(match self {
            Self::Number(value) => Field::Number(value),
            Self::Double(value) => Field::Double(value),
            Self::Bytes(length) => Field::Bytes(find(length)?),
            Self::Other => Field::Other,
        })
    }
}

/// Takes the first field off `bytes`.
#[inline(always)]
pub fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<Option<Numbered<&'a [u8]>>, Malformed> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let (number, field) = header(bytes)?;
    let field = field.locate(|length| {
        let length = usize::try_from(length).map_err(|_| Malformed)?;
        bytes.split_off(..length).ok_or(Malformed)
    })?;
    Ok(Some((number, field)))
}

pub struct Source<'a> {
    input: &'a dyn Input,
    size: u64,
    /// Nothing from here on is read ahead.
    end: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl<'a> Source<'a> {
    pub fn new(input: &'a dyn Input, size: u64) -> Self {
        Self {
            input,
            size,
            end: size,
            window: Vec::new(),
            window_start: 0,
        }
    }

    /// A source with a window of its own, for reading `span` on another thread.
    pub fn part(&self, span: &Span) -> Self {
        Self {
            end: span.end,
            ..Self::new(self.input, self.size)
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes of `span`, which lies within the file.
    #[inline(always)]
    pub fn bytes(&mut self, span: Span) -> Result<&[u8], Fault> {
        let window_end = self.window_start + self.window.len() as u64;
        if span.start < self.window_start || span.end > window_end {
            self.move_window(span.clone())?;
        }
        let start = (span.start - self.window_start) as usize;
        Ok(&self.window[start..][..(span.end - span.start) as usize])
    }

    /// As much of the start of `span` as is in the window already.
    #[inline(always)]
    pub fn at_hand(&self, span: &Span) -> &[u8] {
        let start = span.start.checked_sub(self.window_start);
        let start = start.and_then(|start| usize::try_from(start).ok());
        let ahead = start.and_then(|start| self.window.get(start..));
        let ahead = ahead.unwrap_or_default();
        &ahead[..(span.end - span.start).min(ahead.len() as u64) as usize]
    }

    #[cold]
    fn move_window(&mut self, span: Span) -> Result<(), Fault> {
        let end = (span.start + WINDOW_BYTES).min(self.end).max(span.end);
        self.window.resize((end - span.start) as usize, 0);
        self.window_start = span.start;
        Ok(self.input.read_at(span.start, &mut self.window)?)
    }

    /// The text in `span`, with U+FFFD for what is not UTF-8.
    pub fn text(&mut self, span: Span) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(self.bytes(span)?).into_owned())
    }

    /// Takes the first field off `rest`, without reading a string's or a message's content.
    #[inline(always)]
    pub fn next_field(&mut self, rest: &mut Span) -> Result<Option<Numbered<Span>>, Fault> {
        if rest.is_empty() {
            return Ok(None);
        }
        let at = rest.start;
        let head_end = rest.end.min(at + HEADER_BYTES);
        let mut head = self.bytes(at..head_end)?;
        let Ok((number, field)) = header(&mut head) else {
            return Err(self.overrun(at, head_end == self.size));
        };
        rest.start = head_end - head.len() as u64;
        let field = field.locate(|length| {
            let content = rest.start..rest.start.saturating_add(length);
            if content.end > rest.end {
                return Err(self.overrun(at, rest.end == self.size));
            }
            rest.start = content.end;
            Ok(content)
        })?;
        Ok(Some((number, field)))
    }

    #[cold]
    fn overrun(&self, at: u64, at_end_of_file: bool) -> Fault {
        match at_end_of_file {
            true => self.cut(),
            false => damaged(format_args!("the field at byte {at} is not valid protobuf")),
        }
    }

    pub fn cut(&self) -> Fault {
        let size = self.size;
        let cause = format_args!("the XSpace file is cut off: it ends early, after {size} bytes");
        Fault::new(FileErrorKind::Cut, cause)
    }
}

#[cfg(test)]
mod tests {
    use prost::encoding::{decode_varint, encode_varint};

    use super::varint;

    #[test]
    fn varints_read_as_prost_reads_them() {
        let mut cases = vec![vec![0xff; 11], [vec![0xff; 9], vec![2]].concat()];
        cases.push(vec![0x80, 0x80, 0, 7]);
        for bits in 0..64 {
            let mut bytes = Vec::new();
            encode_varint(u64::MAX >> bits, &mut bytes);
            cases.extend([bytes[..bytes.len() - 1].to_vec(), bytes]);
        }
        for case in cases {
            let (mut ours, mut theirs) = (&case[..], &case[..]);
            assert_eq!(
                varint(&mut ours).ok().map(|value| (value, ours)),
                decode_varint(&mut theirs).ok().map(|value| (value, theirs)),
            );
        }
    }
}
