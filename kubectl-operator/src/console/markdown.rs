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
    fn a_huge_description_is_cut_and_says_so() {
        let html = render(&"€".repeat(MAX_BYTES));
        assert!(html.len() < MAX_BYTES + 100 && html.contains("Only the first"));
    }
}
