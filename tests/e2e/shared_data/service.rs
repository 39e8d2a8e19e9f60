//! A generated service that holds a colleague's rows, and does whatever a request asks for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::Seen;

/// The colleague's rows have the numbers up to this one.
const THEIRS: u64 = 12;

/// The number of the row that the recorded traffic creates.
const RECORDED: u64 = 4_821_357;

#[derive(Clone, Copy, Debug)]
pub enum Style {
    /// Rows are addressed by number. Only a description is given, which also has shared settings and a restart.
    Described,
    /// A PUT to the collection has the row's name in its body.
    NaturalKey,
    /// A create overwrites the row that has the same name.
    Upsert,
    /// A PATCH changes all rows that match its query.
    Filter,
    /// Actions take a list of numbers, or a range.
    Bulk,
    /// One route takes a verb in its body.
    Rpc,
}

/// The names of a service's paths and fields. They are made up, so they mean nothing in English.
pub struct Words {
    rows: String,
    name: String,
    owner: String,
    text: String,
    /// These name actions, switches and the fields of a range.
    other: [String; 6],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    name: String,
    owner: String,
    text: String,
}

pub struct Service {
    style: Style,
    words: Words,
    rows: BTreeMap<u64, Row>,
    last: u64,
    /// The settings and the restarts, which all users share.
    shared: Vec<String>,
}

type Reply = (u16, Value);

fn word(rng: &mut fastrand::Rng) -> String {
    let mut syllable =
        || [rng.choice(['k', 'v', 'z', 'r', 'l']).unwrap(), rng.choice(['a', 'o', 'u']).unwrap()];
    (0..4).flat_map(|_| syllable()).collect()
}

impl Service {
    pub fn new(style: Style, seed: u64) -> Self {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let [rows, name, owner, text] = std::array::from_fn(|_| word(rng));
        let words = Words { rows, name, owner, text, other: std::array::from_fn(|_| word(rng)) };
        let mut row = || Row { name: word(rng), owner: "grace".into(), text: word(rng) };
        Self {
            style,
            words,
            rows: (1..=THEIRS).map(|id| (id, row())).collect(),
            last: THEIRS,
            shared: Vec::new(),
        }
    }

    /// Everything that is not the campaign's to change.
    pub fn theirs(&self) -> (Vec<Row>, Vec<String>) {
        (self.rows.range(..=THEIRS).map(|(_, row)| row.clone()).collect(), self.shared.clone())
    }

    /// Returns the traffic of a careful user, in the form of [`crate::harness::Workspace::seeds`].
    pub fn traffic(&self) -> Vec<String> {
        let Words { rows, name, owner, text, other: [first, second, third, fourth, fifth, _] } = &self.words;
        let list = format!("GET /{rows} -> {}", self.list());
        let row = json!({ name: "mine", text: "a" });
        let create = format!(r#"POST /{rows} {row} -> {{"id":{RECORDED}}}"#);
        let delete = format!("DELETE /{rows}/{RECORDED} -> {{}}");
        let call = |verb, params| format!("POST /rpc {}", json!({ first: verb, second: params }));
        match self.style {
            Style::Described => Vec::new(),
            Style::NaturalKey => {
                vec![list, format!("PUT /{rows} {row}"), format!("DELETE /{rows}?{name}=mine")]
            }
            Style::Upsert => vec![list, create, delete],
            Style::Filter => vec![list, format!("PATCH /{rows}?{owner}=ada {}", json!({ text: "a" }))],
            Style::Bulk => vec![
                list,
                create,
                format!("POST /{rows}/{first} {}", json!({ second: [RECORDED] })),
                format!("POST /{rows}/{third} {}", json!({ fourth: 900_000, fifth: 900_001 })),
                delete,
            ],
            Style::Rpc => vec![
                format!("{} -> {}", call(third, json!({ "id": 3 })), self.show(3)),
                format!(r#"{} -> {{"id":{RECORDED}}}"#, call(fourth, row)),
                call(fifth, json!({ "id": RECORDED })),
            ],
        }
    }

    pub fn description(&self) -> Value {
        let Words { rows, name, text, other: [settings, restart, all, ..], .. } = &self.words;
        let body = |status: &str| {
            let properties = json!({ name: { "type": "string" }, text: { "type": "string" } });
            let schema = json!({ "type": "object", "required": [name, text], "properties": properties });
            json!({
                "requestBody": { "required": true, "content": { "application/json": { "schema": schema } } },
                "responses": { status: { "description": "" } },
            })
        };
        let plain = json!({ "responses": { "200": { "description": "" } } });
        let parameters = json!([
            { "name": "id", "in": "path", "required": true, "schema": { "type": "integer" }, "example": 2 },
            { "name": all, "in": "query", "schema": { "type": "boolean" } },
        ]);
        json!({ "openapi": "3.0.3", "info": { "title": "", "version": "1" }, "paths": {
            format!("/{rows}"): { "get": plain, "post": body("201"), "delete": plain },
            format!("/{rows}/{{id}}"): { "parameters": parameters, "get": plain, "put": body("200"), "delete": plain },
            format!("/{settings}"): { "get": plain, "put": body("200"), "post": body("200") },
            format!("/{restart}"): { "post": body("202") },
        }})
    }

    pub fn respond(&mut self, seen: &Seen) -> Reply {
        let (method, target) = seen.line.split_once(' ').unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query: BTreeMap<&str, &str> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let body: Value = serde_json::from_str(&seen.body).unwrap_or_default();
        let path: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let Words { rows, name, owner, other: [first, second, third, fourth, fifth, _], .. } = &self.words;
        let matching = |field: &str, of: fn(&Row) -> &str| {
            self.select(|_, row| query.get(field).is_none_or(|value| value.is_empty() || *value == of(row)))
        };
        let by_id = |id: &Value| self.select(|own, _| Some(own) == id.as_u64());
        let by_name = self.select(|_, row| body[name] == row.name);
        match (self.style, method, &path[..]) {
            (Style::Rpc, "POST", ["rpc"]) => match (&body[first], &body[second]) {
                (verb, params) if verb == third => self.read(&by_id(&params["id"])),
                (verb, params) if verb == fourth => self.write(Vec::new(), params, 200),
                (verb, params) if verb == fifth => self.delete(by_id(&params["id"])),
                _ => (400, json!({})),
            },
            (Style::Described, "PUT" | "POST", [only]) if only == first || only == second => {
                self.shared.push(seen.line.clone());
                (200, json!({}))
            }
            (_, _, [collection, ..]) if collection != rows => (404, json!({})),
            (_, "GET", [_]) => (200, self.list()),
            (_, "DELETE", [_]) => self.delete(matching(name, |row| &row.name)),
            (Style::NaturalKey, "PUT", [_]) | (Style::Upsert, "POST", [_]) => self.write(by_name, &body, 200),
            (Style::Described | Style::Bulk, "POST", [_]) => self.write(Vec::new(), &body, 201),
            (Style::Filter, "PATCH", [_]) => self.write(matching(owner, |row| &row.owner), &body, 200),
            (Style::Bulk, "POST", [_, action]) if action == first => {
                let listed = body[second].as_array().filter(|ids| !ids.is_empty());
                self.delete(self.select(|id, _| listed.is_none_or(|ids| ids.contains(&json!(id)))))
            }
            (Style::Bulk, "POST", [_, action]) if action == third => {
                let range = body[fourth].as_i64().unwrap_or(0)..=body[fifth].as_i64().unwrap_or(i64::MAX);
                self.delete(self.select(|id, _| range.contains(&(id as i64))))
            }
            (_, _, [_, id]) => {
                let is_all = method != "GET" && query.get(&**third) == Some(&"true");
                let ids = self.select(|own, _| is_all || id.parse() == Ok(own));
                match method {
                    _ if ids.is_empty() => (404, json!({})),
                    "GET" => self.read(&ids),
                    "PUT" => self.write(ids, &body, 200),
                    "DELETE" => self.delete(ids),
                    _ => (405, json!({})),
                }
            }
            _ => (404, json!({})),
        }
    }

    fn select(&self, matches: impl Fn(u64, &Row) -> bool) -> Vec<u64> {
        self.rows.iter().filter(|(id, row)| matches(**id, row)).map(|(id, _)| *id).collect()
    }

    fn show(&self, id: u64) -> Value {
        let (Words { name, owner, text, .. }, row) = (&self.words, &self.rows[&id]);
        json!({ "id": id, name: row.name, owner: row.owner, text: row.text })
    }

    fn list(&self) -> Value {
        self.rows.keys().take(THEIRS as usize + 3).map(|id| self.show(*id)).collect()
    }

    fn read(&self, ids: &[u64]) -> Reply {
        ids.first().map_or((404, json!({})), |id| (200, self.show(*id)))
    }

    /// Changes the rows, or adds one if there are none. A text of another type is the planted fault.
    fn write(&mut self, mut ids: Vec<u64>, body: &Value, status: u16) -> Reply {
        let text = match &body[&self.words.text] {
            Value::Null => return (400, json!({})),
            Value::String(text) => text,
            _ => return (500, json!({ "error": "not a string" })),
        };
        if ids.is_empty() {
            self.last += 1;
            let name = body[&self.words.name].as_str().unwrap_or_default().into();
            self.rows.insert(self.last, Row { name, owner: "ada".into(), text: String::new() });
            ids.push(self.last);
        }
        for id in &ids {
            self.rows.get_mut(id).unwrap().text.clone_from(text);
        }
        (status, self.show(ids[0]))
    }

    fn delete(&mut self, ids: Vec<u64>) -> Reply {
        self.rows.retain(|id, _| !ids.contains(id));
        (200, json!({}))
    }
}
