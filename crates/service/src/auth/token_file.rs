//! Tokens listed in a file, for servers that run without a cluster.

use std::{collections::HashSet, io, path::PathBuf, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use super::{TokenHash, hash};

const REREAD_AFTER: Duration = Duration::from_secs(1);

pub(super) struct TokenFile {
    path: PathBuf,
    tokens: Mutex<(Instant, HashSet<TokenHash>)>,
}

impl TokenFile {
    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        let tokens = parse(&std::fs::read_to_string(&path)?);
        if tokens.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it holds no token"));
        }
        Ok(Self { path, tokens: Mutex::new((Instant::now(), tokens)) })
    }

    /// Hashes are compared, so the time taken says nothing about a token.
    pub(super) async fn holds(&self, token: &TokenHash) -> bool {
        let mut tokens = self.tokens.lock().await;
        if tokens.0.elapsed() > REREAD_AFTER {
            let text = tokio::fs::read_to_string(&self.path).await.unwrap_or_else(|error| {
                tracing::warn!(%error, path = %self.path.display(), "cannot read the tokens: refusing all");
                String::new()
            });
            *tokens = (Instant::now(), parse(&text));
        }
        tokens.1.contains(token)
    }
}

fn parse(text: &str) -> HashSet<TokenHash> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(hash).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bom_comments_and_line_ends_are_not_part_of_a_token() {
        assert_eq!(parse("\u{feff}one\r\n# CI\r\n\r\n  two  "), HashSet::from([hash("one"), hash("two")]));
    }
}
