//! The OpenAPI description and the server agree.

use std::{collections::BTreeSet, fs};

use olm_e2e::{Reply, Request, Value, json, tools::repository};

use crate::serve::{Serve, TOKEN};

struct Description(Value);

impl Description {
    fn load() -> Self {
        let yaml = fs::read(repository().join("catalogd/openapi.yaml")).expect("the description is readable");
        Self(olm_fbc::documents(&yaml, Default::default()).expect("it is YAML").remove(0).1)
    }

    fn follow<'a>(&'a self, value: &'a Value) -> &'a Value {
        value["$ref"]
            .as_str()
            .map_or(value, |path| self.0.pointer(&path[1..]).expect("a reference has a target"))
    }

    fn validate(&self, schema: &Value, instance: &Value) {
        let schema = json!({"allOf": [schema], "components": self.0["components"]});
        if let Err(error) = jsonschema::validate(&schema, instance) {
            panic!("{error}, in {instance}");
        }
    }

    fn check(&self, operation: &Value, status: u16, reply: &Reply) {
        assert_eq!(reply.status, status, "{}: {}", operation["operationId"], reply.text());
        let key = if status < 400 { status.to_string() } else { "default".into() };
        let response = self.follow(operation["responses"].get(&key).expect("the status is described"));
        for (name, header) in members(&response["headers"]) {
            assert_ne!(reply.header(name), "", "{} lacks {name}", operation["operationId"]);
            self.validate(&header["schema"], &reply.header(name).into());
        }
        if let Some(content) = response.get("content") {
            let media_type = reply.header("content-type").split(';').next().unwrap_or_default();
            let described = content.get(media_type).expect("the media type is described");
            described.get("schema").into_iter().for_each(|schema| self.validate(schema, &reply.json()));
        }
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

#[test]
fn every_operation_answers_as_described() {
    let (description, serve) = (Description::load(), Serve::shared());
    for (path, methods) in members(&description.0["paths"]) {
        let (method, operation) = members(methods).next().unwrap();
        let url = serve.url("c", &path[1..].replace("{package}", "kite"));
        let request = |query: &str| {
            let request = Request::new(&method.to_uppercase(), &format!("{url}?{query}"));
            match operation.pointer("/requestBody/content/application~1json/example") {
                Some(body) => request.json(body),
                None => request,
            }
        };
        let plain = request("").token(TOKEN).send();
        description.check(operation, 200, &plain);
        description.check(operation, 401, &request("").send());
        description.check(operation, 405, &Request::new("PUT", &url).token(TOKEN).send());
        if method == "get" {
            let again =
                request("").header("x-catalogd-token", TOKEN).header("if-none-match", plain.header("etag"));
            description.check(operation, 304, &again.send());
        }
        let mut queries = Vec::new();
        for parameter in
            operation["parameters"].as_array().into_iter().flatten().map(|it| description.follow(it))
        {
            let (name, example) = (parameter["name"].as_str().unwrap(), &parameter["example"]);
            let example =
                if example.is_number() { example.to_string() } else { example.as_str().unwrap_or("").into() };
            if parameter["in"] == "header" {
                description.check(operation, 206, &request("").token(TOKEN).header(name, &example).send());
            } else if parameter["in"] == "query" {
                description.check(operation, 200, &request(&format!("{name}={example}")).token(TOKEN).send());
                queries.push(name);
            }
        }
        // The refusal of an unknown parameter lists the known ones.
        if !queries.is_empty() {
            assert!(
                request("unknown=1").token(TOKEN).send().text().ends_with(&format!("{queries:?}\n")),
                "{path}"
            );
        }
    }
}

#[test]
fn every_route_is_described() {
    let router = fs::read_to_string(repository().join("catalogd/src/http/mod.rs")).unwrap();
    let routes: BTreeSet<_> = router
        .split("\"/catalogs/{catalog}/api/v1")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .collect();
    assert_eq!(routes, members(&Description::load().0["paths"]).map(|(path, _)| path.as_str()).collect());
}
