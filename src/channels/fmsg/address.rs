//! fmsg addresses. They are compared in lower case, and sent as they were spelt.

use crate::engine::tag;
use crate::failure::Failure;
use crate::text::one_line;

/// What a person or a model typed, without spaces or an `fmsg:` prefix.
pub fn parse(text: &str) -> Result<String, String> {
    let text = text.trim();
    let address = text
        .get(..5)
        .filter(|prefix| prefix.eq_ignore_ascii_case("fmsg:"))
        .map_or(text, |_| text[5..].trim());
    is_valid(address)
        .then(|| address.to_owned())
        .ok_or_else(|| "must be an address such as @name@example.com".into())
}

pub fn target(text: &str) -> Result<String, Failure> {
    parse(text).map_err(|why| Failure::invalid(format!("the recipient {:?} {why}", one_line(text, 80))))
}

/// An entry of `approvals.approvers`, as the engine knows that sender.
pub fn approver(text: &str) -> Result<String, String> {
    let address = parse(text).ok().filter(|address| !address.contains('*'));
    let address = address.ok_or("must list fmsg addresses, such as fmsg:@me@example.com")?;
    Ok(format!("fmsg:{}", identity(&address)))
}

pub fn is_valid(address: &str) -> bool {
    let fits = |part: &str| {
        !part.is_empty() && !part.contains(|c: char| c == '@' || c.is_whitespace() || c.is_control())
    };
    let parts = address.strip_prefix('@').and_then(|rest| rest.split_once('@'));
    address.len() <= 400 && parts.is_some_and(|(user, domain)| fits(user) && fits(domain))
}

/// The form for comparing. A letter that only lower-cases to a plain one, as the Kelvin sign does, stays
/// itself: it must not let one account pass for another.
pub fn fold(address: &str) -> String {
    let lower =
        |c: char| c.to_lowercase().next().filter(|lower| lower.is_ascii() == c.is_ascii()).unwrap_or(c);
    address.chars().map(lower).collect()
}

pub fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || (!one.is_ascii() && fold(one) == fold(other))
}

pub fn same_host(one: &str, other: &str) -> bool {
    one.rsplit('@').next().zip(other.rsplit('@').next()).is_some_and(|(one, other)| same(one, other))
}

/// The id that OpenClaw gets. OpenClaw lower-cases ids and reads `:` as structure, so an address that
/// would be changed or misread there gets a form that no other address has.
pub fn identity(address: &str) -> String {
    let folded = fold(address);
    if folded == folded.to_lowercase() && !folded.contains(':') {
        return folded;
    }
    let plain: String = folded.chars().filter(|c| c.is_ascii() && *c != ':').collect();
    format!("{:016x}{plain}", tag(&[&folded]))
}

/// The first spelling of each address, in order.
pub fn distinct<'a>(addresses: impl IntoIterator<Item = &'a String>, except: &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::from([fold(except)]);
    addresses.into_iter().filter(|address| seen.insert(fold(address))).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookalikes_keep_identities_of_their_own() {
        assert_eq!(identity("@Kim@Example.com"), "@kim@example.com");
        assert_eq!(identity("@Éva@example.com"), "@éva@example.com");
        for other in ["@\u{212a}im@example.com", "@kim:@example.com", "@kİm@example.com"] {
            assert!(!same(other, "@kim@example.com"));
            assert_eq!(approver(other), Ok(format!("fmsg:{}", identity(other))));
            assert_ne!(identity(other).to_lowercase(), "@kim@example.com");
            assert_eq!(identity(other), identity(other).to_lowercase().replace(':', ""));
        }
    }
}
