//! The one Rhai engine. It has no I/O, bounds every run, and is built when the first rule loads.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rhai::{
    AST, Array, Dynamic, Engine, EvalAltResult, EvalContext, Expression, OptimizationLevel, Scope,
};

use super::check::Flaw;
use super::order::{Order, VERBS, Verb};
use super::record::Record;

pub(super) const STEPS: u64 = 100_000;
/// A step may copy a long string, so steps alone do not bound the time.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const ORDER_BYTES: usize = 32 << 10;

type Ran<T> = Result<T, Box<EvalAltResult>>;

pub(super) static ENGINE: LazyLock<Engine> = LazyLock::new(engine);

// Rhai gives its callbacks no state of their own for one run, and a run never leaves its thread.
thread_local! {
    static ORDER: RefCell<Option<Order>> = const { RefCell::new(None) };
    static STARTED: Cell<Instant> = Cell::new(Instant::now());
}

pub(super) fn compile(source: &str) -> Result<AST, Flaw> {
    let scope = scope(Dynamic::UNIT, Dynamic::UNIT, Dynamic::UNIT);
    let compiled = ENGINE.compile_with_scope(&scope, source);
    compiled.map_err(|error| Flaw { at: error.position(), what: error.err_type().to_string() })
}

/// The source without its comments and spare spaces, if it parses.
pub(super) fn compact(source: &str) -> Option<String> {
    // Compacting takes no scope, so it would not know `fact`, `state` or `memory`.
    engine().set_strict_variables(false).compact_script(source).ok()
}

/// Gives `memory` as the script left it, and the script's order.
pub(super) fn run(
    ast: &AST,
    fact: Record,
    state: Record,
    memory: Dynamic,
) -> Ran<(Dynamic, Option<Order>)> {
    let mut scope = scope(Dynamic::from(fact), Dynamic::from(state), memory);
    STARTED.set(Instant::now());
    let ran = ENGINE.eval_ast_with_scope::<Dynamic>(&mut scope, ast);
    let order = ORDER.take();
    ran.map(|_| (scope.remove::<Dynamic>("memory").unwrap_or_default().flatten(), order))
}

fn scope(fact: Dynamic, state: Dynamic, memory: Dynamic) -> Scope<'static> {
    let mut scope = Scope::new();
    scope.push_dynamic("fact", fact).push_dynamic("state", state).push_dynamic("memory", memory);
    scope
}

fn engine() -> Engine {
    let mut engine = Engine::new();
    engine.set_strict_variables(true).set_optimization_level(OptimizationLevel::None);
    engine.set_max_operations(STEPS).set_max_call_levels(16).set_max_expr_depths(96, 64);
    engine.set_max_string_size(1 << 20).set_max_array_size(10_000).set_max_map_size(10_000);
    engine.set_max_variables(128).on_progress(|steps| {
        let is_late = steps % 64 == 0 && STARTED.get().elapsed() > TIME_LIMIT;
        is_late.then(|| format!("it took more than {TIME_LIMIT:?} for one fact").into())
    });

    // `check` refuses these by name. A function pointer could still reach them.
    engine.on_print(|_| {}).on_debug(|_, _, _| {}).disable_symbol("eval");
    engine.register_fn("sleep", |_: i64| {}).register_fn("sleep", |_: f64| {});

    engine.register_type_with_name::<Record>("record").register_indexer_get(Record::get);
    engine.register_fn("runs", Record::runs);
    // A copy, so that a closure can read `fact` while a method of one of its fields runs.
    #[expect(deprecated, reason = "Rhai marks its volatile API so")]
    engine.on_var(|name, _, context| Ok(record(&context, name).map(Dynamic::from)));
    engine
        .register_custom_syntax(["on", "$string$", "$block$"], false, on)
        .expect("a fixed syntax");

    for (name, verb) in VERBS {
        engine.register_fn(name, move |text: &str| order(verb, text.into()));
    }
    engine.register_fn("run", |words: Array| {
        let words = Vec::from_iter(words.iter().map(Dynamic::to_string));
        let line = shlex::try_join(words.iter().map(String::as_str));
        order(Verb::Run, line.map_err(|error| error.to_string())?)
    });
    engine
}

fn record(context: &EvalContext, name: &str) -> Option<Record> {
    let is_ours = matches!(name, "fact" | "state");
    is_ours.then(|| context.scope().get_value(name)).flatten()
}

fn on(context: &mut EvalContext, parts: &[Expression]) -> Ran<Dynamic> {
    match (parts, record(context, "fact")) {
        ([kind, block], Some(fact)) if kind.get_string_value() == Some(fact.kind) => {
            context.eval_expression_tree(block)
        }
        _ => Ok(Dynamic::UNIT),
    }
}

fn order(verb: Verb, text: String) -> Ran<()> {
    if text.trim().is_empty() || text.len() > ORDER_BYTES {
        return Err(format!("an action needs a text, of at most {} KiB", ORDER_BYTES >> 10).into());
    }
    ORDER.with_borrow_mut(|order| {
        if order.as_ref().is_none_or(|Order(first, _)| first.strictness() < verb.strictness()) {
            *order = Some(Order(verb, text));
        }
    });
    Ok(())
}
