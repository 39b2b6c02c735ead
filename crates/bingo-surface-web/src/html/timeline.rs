//! A picture of a run: its requests, calls and waits, above its context and its cost.

use std::cmp::Reverse;

use axum::response::Html;
use bingo_sdk::{SessionState, TurnEntry, TurnId};
use maud::{Markup, html};

use super::layout::{self, Tab};
use super::units::{dollars, duration, tokens};
use crate::run::{Lane, Run};

/// The width of a chart in SVG units. The browser scales it to the page.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;
const LEAST_WIDTH: f64 = 3.0;
const LONGEST_LISTED: usize = 10;

const LANES: [(Lane, &str, &str); 3] = [
    (Lane::Request, "request", "Requests"),
    (Lane::Call, "call", "Calls"),
    (Lane::Wait, "wait", "Waits"),
];

pub(crate) fn page(
    state: &SessionState,
    turns: &[TurnEntry],
    chosen: Option<TurnId>,
    run: &Run,
) -> Html<String> {
    let content = html! {
        main {
            div.tools { (layout::turn_picker(turns, chosen)) }
            @if run.spans.is_empty() {
                @let advice = html! { "Requests, calls and waits show up here." };
                (layout::empty("Nothing has run yet", advice))
            } @else {
                (charts(run))
                p.faint { "The time between turns is left out." }
                h2 { "The longest steps" }
                (longest_steps(run))
            }
        }
    };
    layout::session_page(state, Tab::Timeline, content)
}

fn charts(run: &Run) -> Markup {
    let context = Vec::from_iter(run.samples.iter().map(|it| (it.at, it.context)));
    let cost = Vec::from_iter(run.samples.iter().filter_map(|it| Some((it.at, it.micro_dollars?))));
    html! {
        div.charts {
            @for (lane, class, name) in LANES { (self::lane(run, lane, class, name)) }
            (chart(run, &context, "Context", |most| format!("up to {} tokens", tokens(most))))
            @if cost.is_empty() {
                p.faint { "The model has no price, so there is no cost to show." }
            } @else {
                (chart(run, &cost, "Cost", dollars))
            }
            div.axis.faint {
                span { "0" }
                span { (duration(run.length / 2)) }
                span { (duration(run.length)) }
            }
        }
    }
}

fn longest_steps(run: &Run) -> Markup {
    let mut longest = Vec::from_iter(&run.spans);
    longest.sort_by_key(|span| Reverse(span.length));
    html! {
        table.steps {
            thead {
                tr {
                    th { "Step" }
                    th { "From" }
                    th { "Took" }
                }
            }
            tbody {
                @for span in longest.iter().take(LONGEST_LISTED) {
                    tr {
                        td { (span.label) }
                        td { (duration(span.start)) }
                        td { (duration(span.length)) }
                    }
                }
            }
        }
    }
}

fn x_of(run: &Run, time: u64) -> f64 {
    (time as f64 / run.length as f64 * WIDTH * 10.0).round() / 10.0
}

fn figure(name: &str, total: &str, class: &str, marks: Markup) -> Markup {
    html! {
        figure class=(class) {
            figcaption {
                strong { (name) }
                span.faint { (total) }
            }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none"
                role="img" aria-label={ (name) ": " (total) } {
                (marks)
            }
        }
    }
}

fn lane(run: &Run, lane: Lane, class: &str, name: &str) -> Markup {
    let spans = Vec::from_iter(run.spans.iter().filter(|span| span.lane == lane));
    let total =
        format!("{} · {}", spans.len(), duration(spans.iter().map(|span| span.length).sum()));
    let mut marks = Vec::from_iter(spans.iter().map(|span| {
        let x = x_of(run, span.start).min(WIDTH - LEAST_WIDTH);
        let width = x_of(run, span.length).max(LEAST_WIDTH);
        (x, width, span)
    }));
    // A long run has more steps than a screen has pixels, so a mark that the one before it covers
    // is left out.
    marks.dedup_by(|(x, width, span), (drawn_x, drawn_width, _)| {
        *x + *width <= *drawn_x + *drawn_width + 1.0 && *x >= *drawn_x && !span.has_failed
    });
    let rectangles = html! {
        @for (x, width, span) in marks {
            rect.failed[span.has_failed] x=(x) width=(width) height=(HEIGHT) {
                title { (span.label) ", " (duration(span.length)) }
            }
        }
    };
    figure(name, &total, &format!("lane {class}"), rectangles)
}

fn chart(run: &Run, values: &[(u64, u64)], name: &str, total: impl Fn(u64) -> String) -> Markup {
    let most = values.iter().map(|(_, value)| *value).max().unwrap_or(0);
    let mut points = Vec::from_iter(values.iter().map(|&(time, value)| {
        (x_of(run, time).round(), HEIGHT - value as f64 / most.max(1) as f64 * (HEIGHT - 4.0))
    }));
    points.dedup_by(|next, drawn| next.0 == drawn.0 && (next.1 - drawn.1).abs() < 1.0);
    let steps = String::from_iter(points.iter().map(|(x, y)| format!("H{x}V{y:.0}")));
    let area = html! { path d={ "M0 " (HEIGHT) (steps) "H" (WIDTH) "V" (HEIGHT) } {} };
    figure(name, &total(most), "chart", area)
}
