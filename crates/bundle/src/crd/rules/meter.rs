//! Bounds the cost of a rule. The cel crate has no limit of its own, so each rule is rewritten to pay for
//! every loop step, and for the size of every value that it hands to an operation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::objects::Key;
use cel::{Context, ExecutionError, IdedExpr, Value};

/// What the rules of one object may spend, in units of about a byte handled.
const PER_OBJECT: usize = 50_000_000;
const PER_VALUE: usize = 32;

// No rule can spell these names.
const WEIGH: &str = "@weigh";
const STEP: &str = "@step";
const REFUSED: &str = "@refused";
pub const MATCHES: &str = "@matches";

/// Names of types and libraries.
const TYPES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional", "string", "strings", "uint"];

/// What is left to spend. Clones share it.
#[derive(Clone)]
pub struct Budget(Arc<AtomicUsize>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(AtomicUsize::new(PER_OBJECT)))
    }
}

impl Budget {
    /// `None` once the budget is spent.
    pub fn spend(&self, cost: usize) -> Option<()> {
        let left = self.0.load(Ordering::Relaxed).checked_sub(cost);
        self.0.store(left.unwrap_or_default(), Ordering::Relaxed);
        left.map(drop)
    }
}

pub fn weight(value: &Value) -> usize {
    let key = |key: &Key| if let Key::String(name) = key { name.len() } else { 0 };
    let content = match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(weight).sum(),
        Value::Map(map) => map.map.iter().map(|(name, value)| key(name) + weight(value)).sum(),
        Value::Opaque(_) => {
            <&cel::objects::OptionalValue>::try_from(value).ok().and_then(|it| it.value()).map_or(0, weight)
        }
        _ => 0,
    };
    PER_VALUE + content
}

/// Adds the functions that an instrumented rule calls. A loop step costs as much as the rule is long.
pub fn declare(context: &mut Context, budget: &Budget, rule_length: usize) -> Option<()> {
    for (name, fixed) in [(WEIGH, 0), (STEP, rule_length)] {
        let budget = budget.clone();
        let pay = move |value: Value| match budget.spend(fixed + weight(&value)) {
            Some(()) => Ok(value),
            None => Err(ExecutionError::function_error(name, "too costly")),
        };
        context.add_function(name, pay).ok()?;
    }
    Some(())
}

pub fn instrument(expression: &mut IdedExpr) {
    match &mut expression.expr {
        Expr::Call(call) => instrument_call(call),
        // Such a variable would never pay.
        Expr::Comprehension(fold) if TYPES.contains(&fold.iter_var.as_str()) => {
            expression.expr = Expr::Ident(REFUSED.to_owned());
        }
        Expr::Comprehension(fold) => {
            weigh(&mut fold.iter_range);
            [&mut fold.accu_init, &mut fold.loop_step, &mut fold.result].into_iter().for_each(instrument);
            wrap(STEP, &mut fold.loop_cond);
        }
        Expr::List(list) => list.elements.iter_mut().for_each(weigh),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    weigh(&mut entry.key);
                    weigh(&mut entry.value);
                }
            }
        }
        Expr::Select(select) => instrument(&mut select.operand),
        Expr::Struct(_) => expression.expr = Expr::Ident(REFUSED.to_owned()),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
    }
}

fn instrument_call(call: &mut CallExpr) {
    let is_short = |argument: &IdedExpr| matches!(&argument.expr, Expr::Literal(LiteralValue::String(text)) if text.len() <= 4);
    match call.func_name.as_str() {
        // The results of these can be far larger than what was paid for their operands.
        "format" => call.func_name = REFUSED.to_owned(),
        "replace" if !call.args.get(1).is_some_and(is_short) => call.func_name = REFUSED.to_owned(),
        "join" if !call.args.iter().all(is_short) => call.func_name = REFUSED.to_owned(),
        "matches" => {
            call.func_name = MATCHES.to_owned();
            call.args.splice(..0, call.target.take().map(|target| *target));
        }
        _ => {}
    }
    let only_picks =
        [operators::LOGICAL_AND, operators::LOGICAL_OR, operators::CONDITIONAL, operators::INDEX]
            .contains(&call.func_name.as_str());
    let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
    operands.for_each(if only_picks { instrument } else { weigh });
}

/// Makes an operand pay for its size.
fn weigh(operand: &mut IdedExpr) {
    instrument(operand);
    let free = match &operand.expr {
        // Their parts have paid, or are paid for with the rule's length.
        Expr::Literal(_) | Expr::List(_) | Expr::Map(_) => true,
        // A loop's accumulator holds only what has paid, and a type or a library is not a value to pass on.
        Expr::Ident(name) => name.starts_with('@') || TYPES.contains(&name.as_str()),
        Expr::Call(call) => call.func_name == "type",
        _ => false,
    };
    if !free {
        wrap(WEIGH, operand);
    }
}

fn wrap(function: &str, expression: &mut IdedExpr) {
    let inner = std::mem::take(expression);
    *expression = IdedExpr {
        id: inner.id,
        expr: Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args: vec![inner] }),
    };
}
