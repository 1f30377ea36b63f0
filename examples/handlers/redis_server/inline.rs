//! The words of an inline command, as a person types them: `SET greeting "hello\x20world\n"`.

use nioxide_handlers::Bytes;

/// `None` if a quote stays open, or closes in the middle of a word.
pub(crate) fn words(line: &Bytes) -> Option<Vec<Bytes>> {
    let (mut words, mut rest) = (Vec::new(), line.trim_ascii_start());
    while !rest.is_empty() {
        let is_special = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'"' | b'\'');
        let plain = rest.split_off(..rest.iter().position(is_special).unwrap_or(rest.len()))?;
        words.push(match rest.split_off_first() {
            Some(&quote @ (b'"' | b'\'')) => unquote(plain.to_vec(), quote, &mut rest)?.into(),
            _ => line.slice_ref(plain),
        });
        rest = rest.trim_ascii_start();
    }
    Some(words)
}

/// Moves `rest` to `word`, up to the closing `quote`.
fn unquote(mut word: Vec<u8>, quote: u8, rest: &mut &[u8]) -> Option<Vec<u8>> {
    loop {
        let byte = match *rest.split_off_first()? {
            byte if byte == quote => {
                return rest.first().is_none_or(u8::is_ascii_whitespace).then_some(word);
            }
            b'\\' if quote == b'"' || rest.starts_with(b"'") => unescape(rest)?,
            byte => byte,
        };
        word.push(byte);
    }
}

/// Takes what follows a backslash.
fn unescape(rest: &mut &[u8]) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    if let [b'x', high, low, ref after @ ..] = **rest
        && let (Some(high), Some(low)) = (digit(high), digit(low))
    {
        *rest = after;
        return Some((high * 16 + low) as u8);
    }
    Some(match *rest.split_off_first()? {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'a' => 0x07,
        b'b' => 0x08,
        other => other,
    })
}
