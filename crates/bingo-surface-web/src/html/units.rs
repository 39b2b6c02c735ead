//! Amounts, as people read them.

use bingo_sdk::Timestamp;

pub(super) fn duration(millis: u64) -> String {
    match millis / 1000 {
        0 => format!("{millis} ms"),
        1..60 => format!("{:.1} s", millis as f64 / 1e3),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub(super) fn ago(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_mins() {
        ..1 => "just now".into(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

pub(super) fn dollars(micro: u64) -> String {
    match micro {
        1..5_000 => "<$0.01".into(),
        _ => format!("${:.2}", micro as f64 / 1e6),
    }
}

pub(super) fn tokens(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        _ => format!("{}k", count / 1000),
    }
}
