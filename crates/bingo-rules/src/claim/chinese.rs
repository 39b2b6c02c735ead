//! One Chinese clause, in simplified or traditional characters.

use super::Says;

#[rustfmt::skip]
const UNFINISHED: &[&str] = &[
    "未完成", "没完成", "沒完成", "没有完成", "未修复", "未修復", "没修好", "没有修复", "未解决", "没解决",
    "没有解决", "无法完成", "无法修复", "未能", "仍然失败", "仍失败", "还是失败", "仍然报错", "还在", "一半",
    "部分完成", "接下来我", "接下來我", "下一步我", "正在",
];
#[rustfmt::skip]
const SUPPOSING: &[&str] = &[
    "如果", "一旦", "是否", "我会", "我會", "我将", "我將", "计划", "打算", "准备", "需要", "确保", "完成后",
    "完成後", "通过后", "之后", "你说", "吗", "嗎",
];
#[rustfmt::skip]
const DONE: &[&str] = &[
    "完成了", "全部完成", "任务完成", "修改完成", "修复完成", "重构完成", "搞定", "修好了", "改好了", "做好了",
    "写好了", "做完了", "改完了", "修复了", "修復了", "解决了", "解決了", "实现了", "测试通过", "測試通過",
    "全部通过", "都通过", "均通过", "大功告成", "可以正常", "能正常", "恢复正常", "完毕",
    "加上了", "加好了", "改成了", "添加了", "新增了", "用例通过",
];
/// These claim something after 已, "already".
#[rustfmt::skip]
const CHANGES: &[&str] = &[
    "完成", "修复", "修復", "修好", "解决", "解決", "实现", "實現", "添加", "新增", "更新", "修改", "改为",
    "改成", "删除", "移除", "替换", "重构", "重命名", "通过", "就绪", "修正",
];

pub(super) fn read(clause: &str) -> Says {
    let first = |phrases: &[&str]| {
        phrases.iter().filter(|phrase| clause.contains(**phrase)).find_map(|hit| clause.find(hit))
    };
    if first(UNFINISHED).is_some() {
        return Says::Unfinished;
    }
    if first(SUPPOSING).is_some() {
        return Says::Supposing;
    }
    let is_bare = clause.trim_matches(|c: char| !c.is_alphanumeric()) == "完成";
    let changed = || first(CHANGES).filter(|&at| clause[..at].contains('已'));
    match first(DONE).or_else(changed) {
        Some(at) if !clause[..at].contains(['没', '沒', '未', '不']) => Says::Done,
        _ if is_bare => Says::Done,
        _ => Says::Nothing,
    }
}
