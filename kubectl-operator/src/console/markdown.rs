//! Turns a stranger's Markdown into HTML that runs nothing and loads nothing.

use ammonia::{Builder, UrlRelative};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};

/// Parsing deeply nested HTML takes quadratic time.
const MAX_BYTES: usize = 64 << 10;

pub fn render(markdown: &str) -> String {
    let shown = &markdown[..markdown.floor_char_boundary(MAX_BYTES)];
    // The page's own headings come first.
    let lower = |level| HeadingLevel::try_from((level as usize + 1).max(3)).unwrap_or(HeadingLevel::H6);
    let events = Parser::new_ext(shown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let events = events.filter_map(|event| match event {
        // That leaves an image's description, as text.
        Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => None,
        Event::Start(Tag::Heading { level, id, classes, attrs }) => {
            Some(Event::Start(Tag::Heading { level: lower(level), id, classes, attrs }))
        }
        Event::End(TagEnd::Heading(level)) => Some(Event::End(TagEnd::Heading(lower(level)))),
        Event::Html(html) => Some(Event::Html(with_placeholders(&html).into())),
        Event::InlineHtml(html) => Some(Event::InlineHtml(with_placeholders(&html).into())),
        other => Some(other),
    });
    let mut raw = String::new();
    html::push_html(&mut raw, events);
    let clean = Builder::default()
        .rm_tags(["img", "map", "area", "header", "footer", "nav", "aside", "article"])
        .url_schemes(["http", "https", "mailto"].into())
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank")
        .clean(&raw);
    let rest =
        if shown.len() < markdown.len() { "<p><em>Only the first 64 KiB are shown.</em></p>" } else { "" };
    format!("{clean}{rest}")
}

/// Authors write `<namespace>` for what the reader is to fill in, and Markdown takes that for a tag.
fn with_placeholders(html: &str) -> String {
    const TAGS: &str = "a abbr b blockquote br button center code dd del details div dl dt em font form h1 h2 h3 h4 h5 h6 \
        hr i iframe img input ins kbd li ol p pre s script small span strong style sub summary sup table tbody td tfoot \
        th thead tr tt u ul";
    let is_tag = |rest: &str| {
        let name = rest.trim_start_matches('/').split(|c: char| c.is_whitespace() || "/>".contains(c)).next();
        rest.starts_with("!--")
            || name.is_some_and(|name| TAGS.split(' ').any(|tag| tag.eq_ignore_ascii_case(name)))
    };
    let mut parts = html.split('<');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, rest| done + if is_tag(rest) { "<" } else { "&lt;" } + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formatting_and_web_links_stay() {
        let html = render("# Kite\n\n**Flies** [high](https://example.com/)\n\n|a|\n|-|\n|b|");
        for part in
            ["<h3>Kite</h3>", "<strong>Flies</strong>", r#"href="https://example.com/""#, "<td>b</td>"]
        {
            assert!(html.contains(part), "{part} is not in {html}");
        }
    }

    #[test]
    fn nothing_that_runs_loads_or_leads_into_the_console_stays() {
        for (markdown, part) in [
            ("<script>run()</script>", "run"),
            ("<p onclick=run() style=color:red id=main>x</p>", "="),
            ("[x](javascript:run())", "href"),
            ("[x](uninstall?name=kite)", "href"),
            ("![x](https://example.com/x.png)", "example.com"),
            ("<img src=https://example.com/x.png>", "example.com"),
            ("<form action=pause method=post><button>x</button></form>", "<form"),
        ] {
            assert!(!render(markdown).contains(part), "{markdown} gave {}", render(markdown));
        }
    }

    #[test]
    fn a_placeholder_stays_as_it_was_written() {
        let html = render("Use <b>ns/<your-namespace></b>.\n\n<name>\nand <path>");
        assert!(
            ["<b>ns/&lt;your-namespace&gt;</b>", "&lt;name&gt;", "&lt;path&gt;"]
                .iter()
                .all(|it| html.contains(it)),
            "{html}"
        );
    }

    #[test]
    fn a_huge_description_is_cut_and_says_so() {
        let html = render(&"€".repeat(MAX_BYTES));
        assert!(html.len() < MAX_BYTES + 100 && html.contains("Only the first"));
    }
}
