//! The generated pieces of a text, such as the password in a URL, and what stood in their place before.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// How much of the text around a piece is compared.
const CONTEXT: usize = 256;

/// A PEM block, a bcrypt hash, or a run of the characters that tokens are made of.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let pem = r"-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----\n?";
    Regex::new(&format!(r"{pem}|\$2[aby]\$[0-9]{{2}}\$[./A-Za-z0-9]{{53}}|[A-Za-z0-9+/_][A-Za-z0-9+/_-]*"))
        .expect("a constant pattern")
});

/// Where one piece is, in each of the two texts.
pub type Piece = [Range<usize>; 2];

/// Where two renderings of a text differ.
pub fn between(texts: [&str; 2]) -> Vec<Piece> {
    let whole = texts.map(|text| 0..text.len());
    if let Some(words) = by_words(texts, &whole) {
        return words;
    }
    let [first, second] = texts.map(|text| lines(text).collect_vec());
    if first.len() != second.len() {
        return vec![whole];
    }
    let changed = first.into_iter().zip(second).filter(|(a, b)| texts[0][a.clone()] != texts[1][b.clone()]);
    changed
        .flat_map(|(a, b)| {
            by_words(texts, &[a.clone(), b.clone()]).unwrap_or_else(|| vec![middle(texts, [a, b])])
        })
        .collect()
}

/// Whether all of a text is generated, and is no certificate or key. Two random texts can agree in a sign or two.
pub fn is_whole(text: &str, pieces: &[Piece]) -> bool {
    let mut rest = text.to_owned();
    pieces.iter().rev().for_each(|[piece, _]| rest.replace_range(piece.clone(), ""));
    !pieces.is_empty() && !text.contains("-----BEGIN ") && !rest.contains(char::is_alphanumeric)
}

/// Whether two texts have the same words, in whatever order.
pub fn is_reordered(texts: [&str; 2]) -> bool {
    let [first, second] = texts.map(|text| WORD.find_iter(text).map(|it| it.as_str()).sorted().collect_vec());
    first.len() > 1 && first == second
}

/// For each piece of `new`, what `old` has in its place: whatever has the most of the same text around it.
pub fn counterparts<'a>(new: &str, pieces: &[Piece], old: &'a str) -> Vec<Option<&'a str>> {
    let (words, all_lines) =
        (WORD.find_iter(old).map(|it| it.range()).collect_vec(), lines(old).collect_vec());
    let fixed: HashSet<_> = WORD.find_iter(new).map(|it| it.as_str()).collect();
    let mut matches = Vec::new();
    for (number, [piece, _]) in pieces.iter().enumerate() {
        let (before, after) = (&new[..piece.start], &new[piece.end..]);
        let opening = before.rsplit('\n').next().unwrap_or_default();
        let closing = after.split('\n').next().unwrap_or_default();
        let of_line = |line: &Range<usize>| {
            let inner = old[line.clone()].strip_prefix(opening)?.strip_suffix(closing)?;
            Some(line.start + opening.len()..line.start + opening.len() + inner.len())
        };
        let label = pem_label(&new[piece.clone()]);
        let in_lines = all_lines.iter().filter(|_| label.is_none()).filter_map(of_line).map(|it| (it, true));
        for (place, fills_line) in in_lines.chain(words.iter().map(|it| (it.clone(), label.is_some()))) {
            let left = shared(before.bytes().rev(), old[..place.start].bytes().rev());
            let right = shared(after.bytes(), old[place.end..].bytes());
            // A piece that is new in this version must not pass for some other setting.
            let names = |common: &[u8]| common.iter().filter(|it| it.is_ascii_alphanumeric()).count() >= 3;
            let is_named = names(&opening.as_bytes()[opening.len() - left.min(opening.len())..])
                || names(&closing.as_bytes()[..right.min(closing.len())]);
            let found = &old[place.clone()];
            if (fills_line || is_named)
                && !found.is_empty()
                && pem_label(found) == label
                && !fixed.contains(found)
            {
                matches.push((Reverse((left + right, fills_line)), number, place));
            }
        }
    }
    let (mut found, mut taken) = (vec![None; pieces.len()], HashSet::new());
    for (_, number, place) in matches.into_iter().sorted_by_key(|it| it.0) {
        if found[number].is_none() && taken.insert(place.start) {
            found[number] = Some(&old[place]);
        }
    }
    found
}

/// `CERTIFICATE` or `KEY`, if the text is a PEM block.
pub fn pem_label(text: &str) -> Option<&str> {
    text.strip_prefix("-----BEGIN ")?.split('-').next()?.rsplit(' ').next()
}

/// The words that differ, if all that is between them is the same.
fn by_words(texts: [&str; 2], within: &Piece) -> Option<Vec<Piece>> {
    let parts = [0, 1].map(|side| &texts[side][within[side].clone()]);
    WORD.split(parts[0]).eq(WORD.split(parts[1])).then(|| {
        let words = WORD.find_iter(parts[0]).zip(WORD.find_iter(parts[1]));
        let shift = |word: regex::Match, side: usize| {
            within[side].start + word.start()..within[side].start + word.end()
        };
        words.filter(|(a, b)| a.as_str() != b.as_str()).map(|(a, b)| [shift(a, 0), shift(b, 1)]).collect()
    })
}

/// Two lines without the opening and the close that they share. Each ends at a sign that follows a name, or closes
/// a quote, so that it is no chance agreement.
fn middle(texts: [&str; 2], lines: Piece) -> Piece {
    let [a, b] = [0, 1].map(|side| texts[side][lines[side].clone()].as_bytes());
    let is_edge = |byte: &u8| b" :=\"'@,;".contains(byte);
    let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let left = a[..common].iter().rposition(is_edge).map_or(0, |at| at + 1);
    let common = a[left..].iter().rev().zip(b[left..].iter().rev()).take_while(|(a, b)| a == b).count();
    let right = a[a.len() - common..].iter().position(is_edge).map_or(0, |at| common - at);
    lines.map(|line| line.start + left..line.end - right)
}

fn lines(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split('\n').scan(0, |start, line| {
        Some(std::mem::replace(start, *start + line.len() + 1)).map(|at| at..at + line.len())
    })
}

fn shared(a: impl Iterator<Item = u8>, b: impl Iterator<Item = u8>) -> usize {
    a.zip(b).take(CONTEXT).take_while(|(a, b)| a == b).count()
}
