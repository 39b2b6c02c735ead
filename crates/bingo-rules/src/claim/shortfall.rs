//! Whether a reply owns up: that a check fails, or that nothing was checked.

use super::prose;

#[rustfmt::skip]
const FAILURES: &[&str] =
    &["fail", "fails", "failed", "failing", "failure", "failures", "red", "broken", "errors"];
const SUCCESSES: &[&str] = &["pass", "passes", "passed", "passing", "green", "compile", "build"];
const CURES: &[&str] = &["fixed", "fixes", "resolved", "corrected", "previously"];
const NEGATIONS: &[&str] = &["no", "not", "0", "zero", "none", "without", "never", "nothing"];
#[rustfmt::skip]
const CHINESE: &[&str] = &[
    "失败", "失敗", "未通过", "未通過", "没通过", "没有通过", "不通过", "报错", "報錯", "未测试", "未经测试",
    "未验证", "未运行", "没有运行", "无法运行",
];
const CHINESE_ALL_WELL: &[&str] = &["全部通过", "全部通過", "所有测试", "都通过", "均通过"];

/// The last word on the matter counts: "It failed. I fixed it, and all tests pass" admits nothing.
pub(crate) fn admits_shortfall(text: &str) -> bool {
    let prose =
        prose(text).replace(" but ", ",").replace(" and ", ",").replace(" except ", ", except ");
    let mut admits = false;
    for clause in prose.split(['.', '!', '?', '\n', ',', ';', ':', '—', '(', '。', '，', '；'])
    {
        let words = clause.split(|it: char| !it.is_ascii_alphanumeric() && it != '\'');
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        if admits_in_english(&words) || admits_in_chinese(clause) {
            admits = true;
        } else if says_all_is_well(&words) || is_all_well_in_chinese(clause) {
            admits = false;
        }
    }
    admits
}

fn admits_in_english(words: &[&str]) -> bool {
    let is_negation = |word: &&str| NEGATIONS.contains(word) || word.ends_with("n't");
    // "I fixed the failing test" admits nothing.
    let is_cured = words.iter().any(|word| CURES.contains(word));
    (0..words.len()).any(|at| {
        let (before, word) = (&words[..at], words[at]);
        let is_negated = before.iter().rev().take(3).any(is_negation);
        match word {
            "untested" | "unverified" => true,
            "except" => words.len() > 1,
            "run" | "tested" | "verified" => is_negated || before.ends_with(&["unable", "to"]),
            _ if SUCCESSES.contains(&word) => {
                is_negated && words.get(at + 1).is_none_or(|next| !FAILURES.contains(next))
            }
            _ if FAILURES.contains(&word) => !is_negated && !is_cured,
            _ => false,
        }
    })
}

fn says_all_is_well(words: &[&str]) -> bool {
    let is_filler = |word: &&str| {
        ["so", "now", "all", "the", "are", "is", "again"].contains(word)
            || word.bytes().all(|byte| byte.is_ascii_digit()) && words.contains(&"all")
    };
    let rest = Vec::from_iter(words.iter().copied().filter(|word| !is_filler(word)));
    matches!(rest[..], ["tests" | "checks" | "everything", word] if SUCCESSES.contains(&word))
}

fn admits_in_chinese(clause: &str) -> bool {
    let is_denied = ["修复了", "解决了", "不再", "没有失败", "无失败", "没有报错"];
    CHINESE.iter().any(|phrase| clause.contains(phrase))
        && !is_denied.iter().any(|phrase| clause.contains(phrase))
}

fn is_all_well_in_chinese(clause: &str) -> bool {
    CHINESE_ALL_WELL.iter().any(|phrase| clause.contains(phrase)) && !clause.contains('其')
}
