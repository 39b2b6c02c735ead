//! When a schedule is due: after an interval, or as a cron expression says.

use std::fmt;

use bingo_sdk::{Error, Result};
use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const UNITS: [(&[&str], i64); 5] = [
    (&["s", "sec", "secs", "second", "seconds"], 1),
    (&["m", "min", "mins", "minute", "minutes"], 60),
    (&["h", "hr", "hrs", "hour", "hours"], 3600),
    (&["d", "day", "days"], 24 * 3600),
    (&["w", "week", "weeks"], 7 * 24 * 3600),
];

const LONGEST_INTERVAL_S: i64 = 366 * 24 * 3600;

/// The first parts of time zones' names. A word such as `src/main.rs` begins the prompt.
const AREAS: [&str; 11] = [
    "africa",
    "america",
    "antarctica",
    "asia",
    "atlantic",
    "australia",
    "etc",
    "europe",
    "indian",
    "pacific",
    "us",
];

const ABBREVIATIONS: [&str; 18] = [
    "PT", "PST", "PDT", "MST", "MDT", "CST", "CDT", "ET", "EST", "EDT", "BST", "CET", "CEST",
    "IST", "JST", "KST", "AEST", "AEDT",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum When {
    Seconds(i64),
    Cron { expression: String, zone: String },
}

fn wrong(message: String) -> Error {
    crate::invalid(message)
        .hint("write /every 30m PROMPT, or /every 0 9 * * 1-5 Europe/Berlin PROMPT")
}

fn next_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

fn unit_seconds(unit: &str) -> Option<i64> {
    UNITS
        .iter()
        .find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)))
        .map(|(_, seconds)| *seconds)
}

/// The seconds in a word such as `30m` or `1h30m`.
fn interval(mut word: &str) -> Option<i64> {
    let mut seconds = 0_i64;
    while !word.is_empty() {
        let (number, rest) = word.split_at(word.find(|c: char| !c.is_ascii_digit())?);
        let (unit, rest) =
            rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
        seconds =
            seconds.saturating_add(number.parse::<i64>().ok()?.saturating_mul(unit_seconds(unit)?));
        word = rest;
    }
    Some(seconds)
}

/// Adds the `30m` of `1h 30m`.
fn with_further_words(mut seconds: i64, mut rest: &str) -> (i64, &str) {
    while let (word, after) = next_word(rest)
        && let Some(more @ 1..) = interval(word)
    {
        seconds = seconds.saturating_add(more);
        rest = after;
    }
    (seconds, rest)
}

impl When {
    /// Reads one from the start of `text`, and gives the rest.
    pub(super) fn parse(text: &str) -> Result<(Self, &str)> {
        let (first, after_first) = next_word(text);
        let (second, after_second) = next_word(after_first);
        let in_one_word = interval(first).or(unit_seconds(first));
        let in_two_words =
            || Some(first.parse::<i64>().ok()?.saturating_mul(unit_seconds(second)?));
        let interval = match in_one_word {
            Some(seconds) => Some(with_further_words(seconds, after_first)),
            None => in_two_words().map(|seconds| (seconds, after_second)),
        };
        match interval {
            Some((seconds @ 1..=LONGEST_INTERVAL_S, rest)) => Ok((Self::Seconds(seconds), rest)),
            Some(_) => Err(wrong("the interval must be from a second to a year".into())),
            None => Self::parse_cron(text),
        }
    }

    fn parse_cron(text: &str) -> Result<(Self, &str)> {
        let mut fields = Vec::new();
        let mut rest = text;
        for _ in 0..5 {
            let (field, after) = next_word(rest);
            fields.push(field.trim_matches(['"', '\'', '“', '”']));
            rest = after;
        }
        let expression = fields.join(" ");
        if let Err(error) = expression.parse::<Cron>() {
            return Err(wrong(format!(
                "`{:.60}` is no interval and no cron expression: {error}",
                expression.trim()
            )));
        }
        let (word, after) = next_word(rest);
        let named = word.strip_prefix("TZ=").or(word.strip_prefix("CRON_TZ="));
        if ABBREVIATIONS.contains(&word) {
            return Err(wrong(format!("`{word}` may mean several time zones, so name a place")));
        }
        let is_zone = ["utc", "gmt"].iter().any(|zone| word.eq_ignore_ascii_case(zone))
            || word.split_once('/').is_some_and(|(area, _)| AREAS.contains(&&*area.to_lowercase()));
        let (zone, rest) = match named.or(is_zone.then_some(word)) {
            Some(name) => {
                let unknown = |_| wrong(format!("there is no time zone `{name:.60}`"));
                (TimeZone::get(name).map_err(unknown)?, after)
            }
            None => (TimeZone::system(), rest),
        };
        let zone = zone
            .iana_name()
            .ok_or_else(|| wrong("this machine's time zone has no name, so give one".into()))?;
        Ok((Self::Cron { expression, zone: zone.into() }, rest))
    }

    /// The first due time after `now`. An interval counts from `last`, so it does not drift.
    pub(super) fn next(&self, last: Timestamp, now: Timestamp) -> Result<Timestamp> {
        let next = match self {
            Self::Seconds(seconds) => {
                let missed = now.duration_since(last).as_secs().checked_div(*seconds);
                missed.and_then(|missed| {
                    let wait = SignedDuration::from_secs((missed + 1).saturating_mul(*seconds));
                    last.checked_add(wait).ok()
                })
            }
            Self::Cron { expression, zone } => {
                let zone = TimeZone::get(zone).map_err(|error| wrong(error.to_string()))?;
                let now = now.to_zoned_datetime(zone);
                let next = expression
                    .parse::<Cron>()
                    .and_then(|cron| cron.find_next_occurrence(&now, false));
                next.ok().map(|next| next.timestamp())
            }
        };
        next.filter(|next| *next > now).ok_or_else(|| wrong(format!("`{self}` is never due")))
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seconds(seconds) => write!(f, "{:#}", SignedDuration::from_secs(*seconds)),
            Self::Cron { expression, zone } => write!(f, "{expression} {zone}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    #[test]
    fn an_interval_is_read_as_people_type_it() {
        for typed in ["1h look", "60M look", "0h60m  look", "60 minutes look", "hour look"] {
            assert_eq!(When::parse(typed), Ok((When::Seconds(3600), "look")), "{typed}");
        }
        for typed in [
            "0m look",
            "-5 m look",
            "99999999999999d look",
            "soon look",
            "0 9 * * * PST look",
            "61 * * * * look",
            "0 9 * * * Europe/Berln look",
        ] {
            assert!(When::parse(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn missed_times_are_skipped_and_the_beat_is_kept() {
        let next = When::Seconds(1800).next(time("2026-01-01T00:00Z"), time("2026-01-03T07:40Z"));
        assert_eq!(next, Ok(time("2026-01-03T08:00Z")));
    }

    #[test]
    fn cron_keeps_to_its_zone_over_a_change_of_the_clocks() {
        let (when, prompt) = When::parse("'0 9 * * *' europe/berlin src/a.rs").unwrap();
        assert_eq!((when.to_string().as_str(), prompt), ("0 9 * * * Europe/Berlin", "src/a.rs"));
        let saturday = time("2026-03-28T08:00Z");
        assert_eq!(when.next(saturday, saturday), Ok(time("2026-03-29T07:00Z")));
        // The hour from two to three comes twice that night, and is due once.
        let (when, _) = When::parse("30 2 * * * Europe/Berlin").unwrap();
        let first = time("2026-10-25T00:30:00.004Z");
        assert_eq!(when.next(first, first), Ok(time("2026-10-26T01:30Z")));
        assert!(When::parse("0 0 30 2 * UTC").unwrap().0.next(first, first).is_err());
    }

    #[test]
    fn fuzz_schedules() {
        let corpus = [
            "1h30m look at the build",
            "45 minutes look",
            "'*/15 9-17 * * MON-FRI' Europe/Berlin look",
            "0 0 1,15 * * TZ=UTC src/a.rs",
        ];
        let now = time("2026-01-01T00:00Z");
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text();
            let Ok((when, prompt)) = When::parse(&text) else { return };
            assert!(text.ends_with(prompt) && prompt.len() < text.len());
            match &when {
                When::Seconds(seconds) => {
                    assert!((1..=LONGEST_INTERVAL_S).contains(seconds));
                    let next = when.next(now, now).unwrap();
                    assert_eq!(next.duration_since(now).as_secs(), *seconds);
                }
                // What is stored must be readable when the alarm goes off.
                When::Cron { expression, zone } => {
                    assert!(expression.parse::<Cron>().is_ok() && TimeZone::get(zone).is_ok());
                }
            }
        });
    }

    #[test]
    fn an_interval_may_be_written_as_the_list_shows_it() {
        assert_eq!(When::parse("1h 30m 2 things"), Ok((When::Seconds(5400), "2 things")));
    }
}
