//! A REST catalog with one table. It applies a commit whole if its requirements hold.

use std::cell::RefCell;

use logferry_bucket::{CatalogReply, CatalogRequest, CustomError};
use serde_json::{Value, json};

use super::store::TIMEOUT;
use super::{reader, rival};
use crate::world::World;

#[derive(Default)]
pub struct Catalog {
    pub metadata: RefCell<Option<Value>>,
    late: RefCell<Vec<Value>>,
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().unwrap()
}

impl Catalog {
    pub fn call(
        &self,
        world: &World,
        request: &CatalogRequest<'_>,
    ) -> Result<CatalogReply, CustomError> {
        let (body, rates) =
            (request.body.as_ref().map(|it| it.parse().unwrap()), world.rates.get());
        let status = match (request.path, body) {
            ([_, "namespaces", _, "tables"], Some(body)) => self.create(&body),
            ([_, "namespaces", _, "tables", _], None) if self.metadata.borrow().is_none() => 404,
            ([_, "namespaces", _, "tables", _], Some(body)) => {
                if world.chance(3 * rates.late_uploads) {
                    self.late.borrow_mut().push(body);
                    return Err(TIMEOUT);
                }
                // Others get in between the job's reading of the table and its commit.
                self.land_late(world, 500);
                if world.times("rival append") > 0 && world.chance(rates.delays) {
                    rival::commit(world);
                }
                let status = self.commit(world, &body);
                if world.chance(30 * rates.lost_calls) {
                    world.log("lost catalog reply", "");
                    return Err(TIMEOUT);
                }
                status
            }
            _ => 200,
        };
        let body = json!({ "metadata": *self.metadata.borrow() }).to_string();
        Ok(CatalogReply { status, body: body.into() })
    }

    pub fn land_late(&self, world: &World, per_mille: u64) {
        let due =
            Vec::from_iter(self.late.borrow_mut().extract_if(.., |_| world.chance(per_mille)));
        for body in due {
            world.log("late catalog request", "");
            self.commit(world, &body);
        }
    }

    fn create(&self, body: &Value) -> u16 {
        if self.metadata.borrow().is_some() {
            return 409;
        }
        self.metadata.replace(Some(json!({
            "format-version": 2,
            "table-uuid": "the only one",
            "location": body["location"],
            "last-sequence-number": 0,
            "last-updated-ms": 0,
            "last-column-id": body["schema"]["fields"].as_array().unwrap().len(),
            "current-schema-id": 0,
            "schemas": [body["schema"]],
            "partition-specs": [body["partition-spec"]],
            "properties": body["properties"],
            "snapshots": [],
        })));
        200
    }

    pub fn commit(&self, world: &World, body: &Value) -> u16 {
        let mut table = self.metadata.borrow().clone().unwrap();
        let holds = |it: &Value| match it["type"].as_str().unwrap() {
            "assert-table-uuid" => it["uuid"] == table["table-uuid"],
            "assert-ref-snapshot-id" => it["snapshot-id"] == table["current-snapshot-id"],
            "assert-current-schema-id" => it["current-schema-id"] == table["current-schema-id"],
            other => panic!("an unknown requirement: {other}"),
        };
        if !body["requirements"].as_array().unwrap().iter().all(holds) {
            world.log("catalog conflict", "");
            return 409;
        }
        for update in body["updates"].as_array().unwrap() {
            match update["action"].as_str().unwrap() {
                "add-schema" => {
                    list(&mut table["schemas"]).push(update["schema"].clone());
                    table["last-column-id"] = update["last-column-id"].clone();
                }
                "set-current-schema" => {
                    table["current-schema-id"] = (list(&mut table["schemas"]).len() - 1).into()
                }
                "add-snapshot" => {
                    list(&mut table["snapshots"]).push(update["snapshot"].clone());
                    table["last-sequence-number"] = update["snapshot"]["sequence-number"].clone();
                    table["last-updated-ms"] = update["snapshot"]["timestamp-ms"].clone();
                }
                "set-snapshot-ref" => table["current-snapshot-id"] = update["snapshot-id"].clone(),
                "set-properties" => {
                    let updates = update["updates"].as_object().unwrap().clone();
                    table["properties"].as_object_mut().unwrap().extend(updates);
                }
                "remove-snapshots" => {
                    let ids = update["snapshot-ids"].as_array().unwrap();
                    list(&mut table["snapshots"]).retain(|it| !ids.contains(&it["snapshot-id"]));
                }
                other => panic!("an unknown update: {other}"),
            }
        }
        world.log("catalog commit", &table["properties"]);
        self.metadata.replace(Some(table));
        reader::check(world);
        200
    }
}
