//! Turns a log as GitHub serves it into plain lines.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use anstream::adapter::StripBytes;

/// A longer line is copied in pieces of about this size, and only its first piece is looked at.
const PIECE: usize = 64 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Writes the clean copy, gives each line and its number to `each`, and counts the lines.
pub fn copy(log: impl Read, to: impl Write, mut each: impl FnMut(u64, &[u8])) -> io::Result<u64> {
    let mut log = BufReader::with_capacity(PIECE, log);
    let mut to = BufWriter::with_capacity(PIECE, to);
    let (mut raw, mut plain) = (Vec::new(), Vec::new());
    let mut escapes = StripBytes::new();
    let mut last_end = Some(b'\n');
    let mut count = 0;
    loop {
        let end = read_piece(&mut log, &mut raw)?;
        let starts_line = last_end.is_some();
        match (last_end, end) {
            (Some(_), None) if raw.is_empty() => break,
            // The rest of a CRLF.
            (Some(b'\r'), Some(_)) if raw.is_empty() => {
                last_end = end;
                continue;
            }
            _ => {}
        }
        let text = if starts_line {
            // An unfinished escape sequence must not swallow the lines after it.
            escapes = StripBytes::new();
            let text = strip(without_timestamp(&raw), &mut escapes, &mut plain);
            count += 1;
            each(count, text);
            text
        } else {
            strip(&raw, &mut escapes, &mut plain)
        };
        to.write_all(text)?;
        if end.is_some() || raw.len() < PIECE {
            to.write_all(b"\n")?;
            last_end = end.or(Some(b'\n'));
        } else {
            last_end = None;
        }
    }
    to.flush()?;
    Ok(count)
}

/// Reads up to a line's end, which it returns. A lone CR ends a line too: progress bars use it.
fn read_piece(log: &mut impl BufRead, piece: &mut Vec<u8>) -> io::Result<Option<u8>> {
    piece.clear();
    while piece.len() < PIECE {
        let bytes = match log.fill_buf() {
            Ok([]) => break,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        };
        let length = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
        let end = bytes.get(length).copied();
        piece.extend_from_slice(&bytes[..length]);
        log.consume(length + usize::from(end.is_some()));
        if end.is_some() {
            return Ok(end);
        }
    }
    Ok(None)
}

/// Drops `2026-01-31T09:00:00.1234567Z `, and the BOM that starts each block of a long log.
fn without_timestamp(line: &[u8]) -> &[u8] {
    const FORM: &[u8] = b"0000-00-00T00:00:00";
    let line = line.strip_prefix(BOM).unwrap_or(line);
    let fits = |(form, byte): (&u8, &u8)| form == byte || (*form == b'0' && byte.is_ascii_digit());
    if line.len() <= FORM.len() || !FORM.iter().zip(line).all(fits) {
        return line;
    }
    let mut rest = &line[FORM.len()..];
    while let [b'.' | b'0'..=b'9', more @ ..] = rest {
        rest = more;
    }
    match rest {
        [b'Z', b' ', text @ ..] => text,
        [b'Z'] => &[],
        _ => line,
    }
}

/// Drops escape sequences, and every control character but the tab.
fn strip<'a>(text: &'a [u8], escapes: &mut StripBytes, plain: &'a mut Vec<u8>) -> &'a [u8] {
    const ESC: u8 = 0x1b;
    /// The first byte of the control characters U+0080 to U+009F.
    const C1: u8 = 0xc2;
    let is_control = |byte: u8| byte.is_ascii_control() && byte != b'\t';
    // Without an early exit this is vectorised, and most lines need nothing more.
    if !(text.iter()).fold(false, |any, &byte| any | is_control(byte) | (byte == C1)) {
        return text;
    }
    plain.clear();
    // The parser is the slow part, so it starts where it is first needed.
    let in_sequence = *escapes != StripBytes::new();
    let start = text.iter().position(|&byte| in_sequence || byte == ESC);
    let (before, rest) = text.split_at(start.unwrap_or(text.len()));
    for &byte in before.iter().chain(escapes.strip_next(rest).flatten()) {
        if plain.last() == Some(&C1) && (0x80..0xa0).contains(&byte) {
            plain.pop();
        } else if !is_control(byte) {
            plain.push(byte);
        }
    }
    plain
}
