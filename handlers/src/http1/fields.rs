//! Header fields: building their map, and reading what they say of the message and the connection.

use std::cell::RefCell;

use http::header::{CONNECTION, CONTENT_LENGTH, DATE, EXPECT, HOST, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use nioxide_channel::pooled_copy;

use super::decoder::Refusal;

pub(super) const MAX_FIELDS: usize = 128;
const KNOWN_NAMES: usize = 256;
const LONGEST_KNOWN_NAME: usize = 64;
/// The values of a head up to this size share one copy of it. A longer one may be mostly padding.
const LONGEST_SHARED_HEAD: usize = 2 << 10;
const MALFORMED: Refusal = Refusal::malformed("a header field is malformed");

#[derive(Clone)]
struct KnownName {
    /// With the capitals that it came in.
    spelling: Box<[u8]>,
    name: HeaderName,
}

/// A name that `http` does not know takes an allocation each time that it is parsed, so the thread
/// keeps the latest.
fn name(text: &[u8]) -> Option<HeaderName> {
    thread_local! {
        /// By a hash, two for each.
        static NAMES: RefCell<Vec<[Option<KnownName>; 2]>> =
            RefCell::new(vec![[None, None]; KNOWN_NAMES]);
    }
    if text.len() > LONGEST_KNOWN_NAME {
        return HeaderName::from_bytes(text).ok();
    }
    let letter = |index: usize| usize::from(*text.get(index).unwrap_or(&0));
    let len = text.len();
    let hash = len * 67 + letter(0) * 29 + letter(len / 2) * 11 + letter(len.wrapping_sub(1));
    NAMES.with_borrow_mut(|names| {
        let pair = &mut names[hash % KNOWN_NAMES];
        if let Some(known) = pair.iter().flatten().find(|it| *it.spelling == *text) {
            return Some(known.name.clone());
        }
        let name = HeaderName::from_bytes(text).ok()?;
        pair.swap(0, 1);
        pair[0] = Some(KnownName { spelling: text.into(), name: name.clone() });
        Some(name)
    })
}

/// Makes `map` hold `fields`, which were parsed from `head`.
///
/// Building a map costs twice as much as parsing its fields, and most messages have the same ones as
/// the last. So it keeps what it can of the message that `map` has held before.
#[inline(always)]
pub(super) fn fill(
    map: &mut HeaderMap,
    fields: &[httparse::Header<'_>],
    head: &[u8],
) -> Result<(), Refusal> {
    if map.len() > fields.len() {
        map.clear();
    }
    let mut kept = 0;
    for ((name, value), field) in map.iter_mut().zip(fields) {
        if !is_same_name(name.as_str().as_bytes(), field.name.as_bytes()) {
            break;
        }
        if !is_repeated_openly(name) || value.as_bytes() != field.value || value.is_sensitive() {
            *value = own_value(field.value)?;
        }
        kept += 1;
    }
    if kept == fields.len() { Ok(()) } else { fill_from(kept, map, fields, head) }
}

#[inline(never)]
fn own_value(text: &[u8]) -> Result<HeaderValue, Refusal> {
    HeaderValue::from_maybe_shared(pooled_copy(text)).map_err(|_| MALFORMED)
}

#[inline(never)]
fn fill_from(
    mut kept: usize,
    map: &mut HeaderMap,
    fields: &[httparse::Header<'_>],
    head: &[u8],
) -> Result<(), Refusal> {
    if kept < map.len() {
        map.clear();
        kept = 0;
    }
    // A copy, so that a value which is kept pins no read buffer. Only a map that starts afresh gets
    // one, or a map that grows from message to message would pin the head of each.
    let copy = (kept == 0 && head.len() <= LONGEST_SHARED_HEAD).then(|| pooled_copy(head));
    for field in &fields[kept..] {
        let value = match &copy {
            Some(copy) if !field.value.is_empty() => {
                let start = field.value.as_ptr().addr() - head.as_ptr().addr();
                let text = copy.slice(start..start + field.value.len());
                HeaderValue::from_maybe_shared(text).map_err(|_| MALFORMED)?
            }
            _ => own_value(field.value)?,
        };
        let name = name(field.name.as_bytes()).ok_or(MALFORMED)?;
        map.try_append(name, value).map_err(|_| Refusal::TOO_MANY_FIELDS)?;
    }
    Ok(())
}

/// Whether the token `spelled` is `lower`, in any letter case.
#[inline(always)]
fn is_same_name(lower: &[u8], spelled: &[u8]) -> bool {
    // Among the characters of a token, bit 6 marks the letters and `^_`|~`.
    const BIT_6: u32 = u32::from_ne_bytes([0x40; 4]);
    let same_word = |(lower, spelled): (&[u8; 4], &[u8; 4])| {
        let (lower, spelled) = (u32::from_ne_bytes(*lower), u32::from_ne_bytes(*spelled));
        // A letter's low five bits are 1 to 26, and so do not carry into bit 5 when 5 is added.
        let is_letter = (lower & BIT_6) >> 1 & !((lower & 0x1f1f_1f1f) + 0x0505_0505);
        lower == spelled | is_letter
    };
    match lower.last_chunk().zip(spelled.last_chunk()) {
        _ if lower.len() != spelled.len() => false,
        Some(last) => {
            same_word(last) && lower.as_chunks().0.iter().zip(spelled.as_chunks().0).all(same_word)
        }
        None => lower.eq_ignore_ascii_case(spelled),
    }
}

/// The last message may be another peer's. No other value is compared with it, so that the time
/// tells nothing of a cookie or a token.
#[inline(always)]
fn is_repeated_openly(name: &HeaderName) -> bool {
    use http::header::*;
    matches!(
        *name,
        ACCEPT
            | ACCEPT_ENCODING
            | ACCEPT_LANGUAGE
            | CACHE_CONTROL
            | CONNECTION
            | CONTENT_LENGTH
            | CONTENT_TYPE
            | DATE
            | HOST
            | SERVER
            | USER_AGENT
    )
}

/// The elements of a list, without the empty ones.
pub(crate) fn tokens(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|&it| it == b',').map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
}

/// Whether `text` leaves a quoted string open.
pub(super) fn ends_in_quotes(text: &[u8]) -> bool {
    let (mut bytes, mut is_quoted) = (text.iter(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            _ => {}
        }
    }
    is_quoted
}

/// What the fields of a head say.
#[derive(Default)]
pub(super) struct Announced {
    pub(super) length: Option<u64>,
    pub(super) is_chunked: bool,
    pub(super) closes: bool,
    pub(super) keeps_alive: bool,
    pub(super) has_date: bool,
    pub(super) hosts: usize,
    pub(super) expectation: Expectation,
    has_upgrade_field: bool,
    has_upgrade_option: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Expectation {
    #[default]
    None,
    Continue,
    Unknown,
}

impl Announced {
    /// It fails where the fields leave the body's length in doubt.
    #[inline(always)]
    pub(super) fn by(fields: &HeaderMap) -> Result<Self, Refusal> {
        let (mut this, mut has_coding) = (Self::default(), false);
        for (name, value) in fields {
            match *name {
                HOST => this.hosts += 1,
                CONTENT_LENGTH => this.note_length(value)?,
                TRANSFER_ENCODING => has_coding = true,
                CONNECTION if value == "keep-alive" => this.keeps_alive = true,
                CONNECTION => this.note_options(value),
                UPGRADE => this.has_upgrade_field = true,
                DATE => this.has_date = true,
                EXPECT => this.note_expectation(value),
                _ => {}
            }
        }
        if has_coding {
            this.note_codings(fields)?;
        }
        Ok(this)
    }

    pub(super) fn asks_for_upgrade(&self) -> bool {
        self.has_upgrade_field && self.has_upgrade_option
    }

    /// A length may be repeated, as long as it is the same.
    fn note_length(&mut self, value: &HeaderValue) -> Result<(), Refusal> {
        for digits in value.as_bytes().split(|&it| it == b',') {
            let length = number(digits.trim_ascii(), 10);
            if length.is_none() || self.length.is_some_and(|it| Some(it) != length) {
                return Err(Refusal::malformed("Content-Length is not one number"));
            }
            self.length = length;
        }
        Ok(())
    }

    fn note_codings(&mut self, fields: &HeaderMap) -> Result<(), Refusal> {
        let codings = || fields.get_all(TRANSFER_ENCODING).into_iter().flat_map(tokens);
        let (count, chunked) =
            (codings().count(), codings().position(|it| it.eq_ignore_ascii_case(b"chunked")));
        self.is_chunked = true;
        if self.length.is_some() {
            Err(Refusal::malformed("there are both Content-Length and Transfer-Encoding"))
        } else if chunked.is_none_or(|index| index + 1 != count) {
            Err(Refusal::malformed("Transfer-Encoding does not end in a single `chunked`"))
        } else if count > 1 {
            let why = "no transfer coding but `chunked` is supported";
            Err(Refusal { status: StatusCode::NOT_IMPLEMENTED, why })
        } else {
            Ok(())
        }
    }

    fn note_options(&mut self, value: &HeaderValue) {
        for option in tokens(value) {
            self.closes |= option.eq_ignore_ascii_case(b"close");
            self.keeps_alive |= option.eq_ignore_ascii_case(b"keep-alive");
            self.has_upgrade_option |= option.eq_ignore_ascii_case(b"upgrade");
        }
    }

    fn note_expectation(&mut self, value: &HeaderValue) {
        for token in tokens(value) {
            let is_known = token.eq_ignore_ascii_case(b"100-continue");
            let expectation = if is_known { Expectation::Continue } else { Expectation::Unknown };
            self.expectation = self.expectation.max(expectation);
        }
    }
}

/// Digits alone, with no sign, which `str::parse` would take.
pub(super) fn number(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0_u64, |number, &digit| {
        number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}

/// About how much memory `fields` take.
pub(super) fn held_bytes(fields: &HeaderMap) -> usize {
    let text = fields.iter().map(|(name, value)| name.as_str().len() + value.len());
    fields.capacity().max(fields.len()) * size_of::<(HeaderName, HeaderValue)>()
        + text.sum::<usize>()
}
