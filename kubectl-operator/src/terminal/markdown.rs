//! Puts strangers' text into Markdown, so that it stays text: no markup, link, image, HTML or mention.

use itertools::Itertools;

/// The text on one line, for a paragraph, a heading or an item of a list.
pub fn text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.split_whitespace().join(" ").chars() {
        let is_special = match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' => true,
            // These would begin a list.
            '-' | '+' => escaped.is_empty(),
            '.' | ')' if !escaped.is_empty() && escaped.chars().all(|it| it.is_ascii_digit()) => true,
            _ => false,
        };
        escaped.extend(is_special.then_some('\\').into_iter().chain([character]));
    }
    // Forges find links and mentions after escapes are gone, so an invisible word joiner breaks those up.
    let escaped = escaped.replace("://", ":\u{2060}//").replace("www.", "www\u{2060}.");
    let is_mention = |(before, after): (char, char)| after == '@' && !before.is_alphanumeric();
    let befores = [' '].into_iter().chain(escaped.chars());
    befores
        .zip(escaped.chars())
        .flat_map(|pair| [pair.1].into_iter().chain(is_mention(pair).then_some('\u{2060}')))
        .collect()
}

/// A block of code, with a fence that is longer than any run of backticks in it.
pub fn diff(lines: impl IntoIterator<Item = String>) -> String {
    let content = lines.into_iter().join("\n");
    let longest = content.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{content}\n{fence}")
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;

    /// How many elements a reader finds, and their text.
    fn read(markdown: &str) -> (usize, String) {
        let (mut elements, mut words) = (0, String::new());
        for event in Parser::new_ext(markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
            match event {
                Event::Text(text) => words += &text,
                Event::End(_) => {}
                _ => elements += 1,
            }
        }
        (elements, words)
    }

    #[test]
    fn markup_is_read_back_as_the_text_that_it_was() {
        for hostile in
            ["![a](b) <img src=x> *b* `c` &amp; \\_ ~~d~~ $e$", "# a", "- a", "1. a", "> a", "---", "1.2.0"]
        {
            assert_eq!(read(&text(hostile)), (1, hostile.to_owned()));
            assert_eq!(read(&diff(["````".into(), hostile.into()])), (1, format!("````\n{hostile}\n")));
        }
    }

    #[test]
    fn links_and_mentions_are_broken_up_and_digests_are_not() {
        let escaped = text("@team\nhttps://a.example kite@sha256:1");
        assert_eq!(escaped, "@\u{2060}team https:\u{2060}//a.example kite@sha256:1");
    }
}
