//! The query engines that a table can be defined for.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

/// A query engine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is its product's name")]
pub enum Engine {
    DuckDb,
    Hive,
    Spark,
    Athena,
    Trino,
    ClickHouse,
}

impl FromStr for Engine {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all =
            [Self::DuckDb, Self::Hive, Self::Spark, Self::Athena, Self::Trino, Self::ClickHouse]
                .into_iter();
        let named = all.find(|engine| engine.to_string().eq_ignore_ascii_case(text));
        named.ok_or(
            "give duckdb, hive, spark or athena, or for an Iceberg table also trino or clickhouse",
        )
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DuckDb => "DuckDB",
            Self::Hive => "Hive",
            Self::Spark => "Spark",
            Self::Athena => "Athena",
            Self::Trino => "Trino",
            Self::ClickHouse => "ClickHouse",
        })
    }
}
