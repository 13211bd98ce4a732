//! Salted hashes, which differ at each rendering although their password may come from the values.

use serde_json::Value;

use super::Pair;

/// Each try takes some 50 ms.
const TRIES: usize = 64;

/// Replaces the earlier hashes that are no longer those of their password.
pub fn follow_passwords(pairs: &mut [Pair], values: &Value) {
    let mut given = Vec::new();
    collect(values, false, &mut given);
    // As it was rendered, and as it will be.
    let generated = pairs.iter().filter(|it| it.texts[0].len() <= 72 && !is_hash(&it.texts[0]));
    let generated = generated.map(|it| (it.texts[0].clone(), it.value().to_owned()));
    let given =
        |likely: bool| given.iter().filter(move |it| it.0 == likely).map(|it| (it.1.into(), it.1.into()));
    let passwords: Vec<_> = given(true).chain(generated).chain(given(false)).collect();
    let mut tries = 0..TRIES;
    for pair in pairs.iter_mut().filter(|pair| is_hash(&pair.texts[0])) {
        let mut candidates = passwords.iter().take_while(|_| tries.next().is_some());
        let Some((_, password)) = candidates.find(|(it, _)| verifies(it, &pair.texts[0])) else { continue };
        if !pair.earlier.as_deref().is_some_and(|hash| verifies(password, hash)) {
            // The version at its start stays as the template wrote it.
            pair.earlier =
                bcrypt::hash(password, 10).ok().map(|hash| format!("{}{}", &pair.texts[0][..4], &hash[4..]));
        }
    }
}

/// Whether a text is a hash, or a line of an htpasswd file without a name.
pub fn is_in(text: &str) -> bool {
    is_hash(text.trim_start_matches(':').trim())
}

/// At Helm's cost or a little more. A higher one could take hours.
fn is_hash(text: &str) -> bool {
    text.parse::<bcrypt::HashParts>().is_ok_and(|parts| parts.get_cost() <= 12)
}

fn verifies(password: &str, hash: &str) -> bool {
    is_hash(hash) && bcrypt::verify(password, hash).is_ok_and(|is_right| is_right)
}

fn collect<'a>(value: &'a Value, is_likely: bool, found: &mut Vec<(bool, &'a str)>) {
    let suggests =
        |key: &str| ["pass", "secret", "pwd", "token"].iter().any(|it| key.to_lowercase().contains(it));
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| collect(value, suggests(key), found)),
        Value::Array(list) => list.iter().for_each(|value| collect(value, is_likely, found)),
        Value::String(text) => found.push((is_likely, text)),
        _ => {}
    }
}
