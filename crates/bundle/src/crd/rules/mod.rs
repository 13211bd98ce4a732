//! Evaluates a schema's CEL rules, within a budget.

mod libraries;
mod meter;
mod values;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

pub use self::meter::Budget;
use super::pattern::Patterns;

const MAX_RULE_BYTES: usize = 8192;
const MAX_NESTING: u16 = 32;

/// CEL's standard library and its string functions. A rule that gets as far as calling what neither these nor
/// [`libraries`] have is left without a verdict.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings)
        .expect("the string functions are new to the standard library");
    Arc::new(env)
});

enum Compiled {
    Rule(IdedExpr),
    /// It compares an update with what it replaces, so it says nothing about an object at rest.
    Transition,
    Unusable,
}

/// Compiled rules, by source.
#[derive(Default)]
pub struct Rules(Mutex<HashMap<String, Arc<Compiled>>>);

impl Rules {
    /// Whether a value, which may be a whole `resource`, meets `rule`; or `None` if we cannot tell.
    pub fn holds(
        &self,
        rule: &str,
        (schema, value): (&Value, &Value),
        resource: bool,
        patterns: &Arc<Patterns>,
        budget: &Budget,
    ) -> Option<bool> {
        let compiled = self.compiled(rule);
        let expression = match &*compiled {
            Compiled::Rule(expression) => expression,
            Compiled::Transition => return Some(true),
            Compiled::Unusable => return None,
        };
        budget.spend(rule.len())?;
        let this = values::convert(schema, value, resource)?;
        budget.spend(meter::weight(&this))?;

        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("self", this);
        meter::declare(&mut context, budget, rule.len())?;
        libraries::declare(&mut context).ok()?;
        let (patterns, cost) = (patterns.clone(), budget.clone());
        let matches = move |text: Arc<String>, pattern: Arc<String>| {
            let matched =
                cost.spend(text.len() * pattern.len() / 16).and_then(|()| patterns.matches(&pattern, &text));
            matched.ok_or_else(|| ExecutionError::function_error("matches", "unusable pattern"))
        };
        context.add_function(meter::MATCHES, matches).ok()?;
        match context.resolve(expression) {
            Ok(cel::Value::Bool(holds)) => Some(holds),
            // Reading a field that is not set fails the rule in the API server too.
            Err(ExecutionError::NoSuchKey(_)) => Some(false),
            _ => None,
        }
    }

    fn compiled(&self, rule: &str) -> Arc<Compiled> {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cache.entry(rule.to_owned()).or_insert_with(|| Arc::new(compile(rule))).clone()
    }
}

fn compile(rule: &str) -> Compiled {
    if rule.len() > MAX_RULE_BYTES {
        return Compiled::Unusable;
    }
    match ENV.parser().max_recursion_depth(MAX_NESTING).parse(rule) {
        Ok(expression) if expression.references().has_variable("oldSelf") => Compiled::Transition,
        Ok(mut expression) => {
            meter::instrument(&mut expression);
            Compiled::Rule(expression)
        }
        Err(_) => Compiled::Unusable,
    }
}
