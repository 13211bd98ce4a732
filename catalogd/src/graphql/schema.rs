//! Builds the GraphQL schema for a catalog's tables.

use std::collections::BTreeMap;

use async_graphql::{
    Result, Value,
    dynamic::{
        Field, FieldFuture, FieldValue, InputValue, Object, ResolverContext, Schema, SchemaError, TypeRef,
    },
    value,
};
use itertools::Itertools;

use super::{
    budget::Meter,
    names::{self, Scope},
    rows::{self, Row, Rows},
    shape::{self, Fields, Scalar, Table},
};
use crate::store::{Entry, Filter};

const PAGE: i64 = 100;
const RESERVED_TYPES: [&str; 9] =
    ["Query", "CatalogSummary", "SchemaSummary", "Boolean", "Float", "ID", "Int", "String", "Upload"];
/// These keep their usual names whatever else a catalog holds.
const OLM_SCHEMAS: [&str; 4] = [
    olm_fbc::schema::PACKAGE,
    olm_fbc::schema::CHANNEL,
    olm_fbc::schema::BUNDLE,
    olm_fbc::schema::DEPRECATIONS,
];

type Resolved = Result<Option<FieldValue<'static>>>;

pub fn build(tables: BTreeMap<String, Table>) -> Result<Schema, SchemaError> {
    let mut types = Types { names: Scope::reserving(&RESERVED_TYPES), objects: summary_types() };
    let mut roots = Scope::reserving(&["summary"]);
    let mut query = Object::new("Query").field(summary(&tables));
    for (schema, mut table) in
        tables.into_iter().sorted_by_key(|(name, _)| !OLM_SCHEMAS.contains(&name.as_str()))
    {
        // A type needs a field, even if all of its blobs were too large to learn from.
        let fallback =
            shape::Field { keys: ["schema".into()].into(), is_list: Some(false), ..Default::default() };
        table.fields.entry("schema".into()).or_insert(fallback);
        let item_type = types.object(&names::type_name(&schema), &table.fields);
        query = query.field(root(roots.claim(&names::root_field(&schema)), item_type, schema));
    }
    let builder = Schema::build("Query", None, None).extension(Meter).register(query);
    types.objects.into_iter().fold(builder, |builder, object| builder.register(object)).finish()
}

struct Types {
    names: Scope,
    objects: Vec<Object>,
}

impl Types {
    /// Defines a type and those nested in it, and returns its name.
    fn object(&mut self, wanted: &str, fields: &Fields) -> String {
        let type_name = self.names.claim(wanted);
        let mut object = Object::new(&type_name);
        for (name, shape) in fields {
            let item_type = match shape.scalar {
                _ if !shape.nested.is_empty() => {
                    self.object(&format!("{type_name}{}", names::type_name(name)), &shape.nested)
                }
                Some(Scalar::Boolean) => TypeRef::BOOLEAN.into(),
                Some(Scalar::Int) => TypeRef::INT.into(),
                Some(Scalar::Float) => TypeRef::FLOAT.into(),
                Some(Scalar::String) | None => TypeRef::STRING.into(),
            };
            let wrap = if shape.is_list == Some(true) { TypeRef::named_list } else { TypeRef::named };
            let shape = shape.clone();
            object = object.field(field(name, wrap(item_type), move |context| {
                match context.parent_value.downcast_ref::<Entry>() {
                    Some(entry) => context.data::<Rows>()?.get(entry, &shape),
                    None => rows::get(context.parent_value.try_downcast_ref::<Row>()?, &shape),
                }
            }));
        }
        self.objects.push(object);
        type_name
    }
}

fn root(name: String, item_type: String, schema: String) -> Field {
    let argument =
        |name, kind, description| InputValue::new(name, TypeRef::named(kind)).description(description);
    let description = format!("The blobs whose schema is {schema:?}, in the catalog's order.");
    field(&name, TypeRef::named_list(item_type), move |context| page(context, &schema))
        .description(description)
        .argument(argument("limit", TypeRef::INT, "How many to return, from 1 to 100.").default_value(PAGE))
        .argument(argument("offset", TypeRef::INT, "How many to skip.").default_value(0))
        .argument(argument("package", TypeRef::STRING, "Only those of this package."))
        .argument(argument("name", TypeRef::STRING, "Only those with this name."))
}

fn page(context: &ResolverContext, schema: &str) -> Resolved {
    let number = |name| context.args.get(name)?.i64().ok();
    let text = |name| context.args.get(name)?.string().ok().filter(|text| !text.is_empty());
    let limit = number("limit").filter(|limit| (1..=PAGE).contains(limit)).unwrap_or(PAGE) as usize;
    let offset = number("offset").and_then(|offset| usize::try_from(offset).ok()).unwrap_or(0);
    let filter = match (text("package"), text("name")) {
        // A package's own blob has a name in place of a package.
        (Some(package), name)
            if schema == olm_fbc::schema::PACKAGE && name.is_none_or(|name| name == package) =>
        {
            Filter { schema: Some(schema), package: None, name: Some(package) }
        }
        (package, name) => Filter { schema: Some(schema), package, name },
    };
    let entries = context.data::<Rows>()?.content.select(&filter).skip(offset).take(limit);
    Ok(Some(FieldValue::list(entries.cloned().map(FieldValue::owned_any))))
}

fn summary(tables: &BTreeMap<String, Table>) -> Field {
    let describe = |(name, table): (&String, &Table)| value!({"name": name, "totalObjects": table.blobs, "totalFields": table.fields.len()});
    let schemas: Vec<Value> = tables.iter().map(describe).collect();
    let summary = value!({"totalSchemas": tables.len(), "schemas": schemas});
    field("summary", TypeRef::named("CatalogSummary"), move |_| Ok(Some(summary.clone().into())))
}

fn summary_types() -> Vec<Object> {
    let member = |name: &'static str, kind| {
        field(name, kind, move |context| match context.parent_value.as_value() {
            Some(Value::Object(members)) => Ok(members.get(name).cloned().map(FieldValue::value)),
            _ => Ok(None),
        })
    };
    vec![
        Object::new("CatalogSummary")
            .field(member("totalSchemas", TypeRef::named(TypeRef::INT)))
            .field(member("schemas", TypeRef::named_list("SchemaSummary"))),
        Object::new("SchemaSummary")
            .field(member("name", TypeRef::named(TypeRef::STRING)))
            .field(member("totalObjects", TypeRef::named(TypeRef::INT)))
            .field(member("totalFields", TypeRef::named(TypeRef::INT))),
    ]
}

/// A field that fails is null beside its error, as GraphQL asks; the executor alone would leave it out.
fn field(
    name: &str,
    kind: TypeRef,
    resolve: impl Fn(&ResolverContext) -> Resolved + Send + Sync + 'static,
) -> Field {
    Field::new(name, kind, move |context| {
        FieldFuture::Value(resolve(&context).unwrap_or_else(|error| {
            context.add_error(context.set_error_path(error.into_server_error(context.item.pos)));
            None
        }))
    })
}
