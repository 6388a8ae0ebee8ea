//! What Hive, Spark and Athena share: their quoting, their way of finding files and codecs, and a
//! metastore that has to be told of each partition.

use logferry_encode::{ColumnType, Compression, Format};
use percent_encoding::percent_decode_str;

use super::engine::Engine;
use super::names::{self, lines};
use super::table::{Column, DIRECTORIES_MAX, Table};

const PARTITIONS_IN_A_STATEMENT: usize = 100;
pub(super) const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) fn text(text: &str) -> String {
    let spell = |c: char| match c {
        // `${…}` would be a variable, and some clients end a statement at any semicolon.
        '\\' | '\'' | '{' => format!("\\{c}"),
        ';' | '\0'..'\x20' => format!("\\{:03o}", u32::from(c)),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.into(),
    };
    format!("'{}'", String::from_iter(text.chars().map(spell)))
}

pub(super) fn name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn table_name(dotted: &str) -> String {
    Vec::from_iter(dotted.split('.').map(name)).join(".")
}

pub(super) fn type_of(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::String => "STRING",
        ColumnType::Boolean => "BOOLEAN",
        ColumnType::Int32 => "INT",
        ColumnType::Int64 => "BIGINT",
        ColumnType::Float => "FLOAT",
        ColumnType::Double => "DOUBLE",
        ColumnType::Timestamp => "TIMESTAMP",
    }
}

/// `KEYWORD ('key' = 'value', …)`, unless there are no `pairs`.
pub(super) fn properties(keyword: &str, pairs: &[(impl AsRef<str>, String)]) -> Option<String> {
    let pair =
        |(key, value): &(_, String)| format!("{} = {}", text(AsRef::as_ref(key)), text(value));
    (!pairs.is_empty()).then(|| format!("{keyword} (\n{}\n)", lines(pairs.iter().map(pair))))
}

/// How the engine learns of the directories.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Partitions {
    /// It does not: the table is every file below the location.
    None,
    /// Each level is `name=value`, which the engine can search for.
    Discovered,
    /// Each is added by name.
    Listed,
}

impl Table {
    /// Refuses files that the engine would skip or misread, and uses strings for types that were
    /// only sampled.
    pub(super) fn prepare_for_hadoop(&mut self) -> Result<(), String> {
        let engine = self.engine;
        let is_plain =
            |part: &str| !part.is_empty() && names::plain(part).eq_ignore_ascii_case(part);
        if !self.name.split('.').all(is_plain) {
            return Err(format!(
                "{engine} takes only letters, digits and _ in a table's name; give another with --table"
            ));
        }
        if let Some(key) = &self.hidden {
            return Err(format!(
                "{engine} skips names that start with _ or a dot, as in {key}; ship to a new prefix \
                 with a partition such as \"dt=%Y-%m-%d/region={{region}}/part\""
            ));
        }
        self.check_codecs()?;
        if self.columns.is_empty() {
            return Err(
                "its fields are not known, since its logstore is empty; write some records, \
                        or list `columns` in its job file"
                    .to_owned(),
            );
        }
        if self.is_sampled {
            self.columns.iter_mut().for_each(|column| column.kind = ColumnType::String);
            self.notes.push(
                "the files hold fields as they came, so each is a string; list `columns` for types"
                    .into(),
            );
        }
        self.notes.extend(self.neighbour.iter().map(|other| {
            format!("job {other} ships to the same place, and {engine} reads its files too; give each job its own prefix")
        }));
        Ok(())
    }

    /// A text file's codec is known only by the end of its name.
    fn check_codecs(&self) -> Result<(), String> {
        let (engine, format) = (self.engine, self.format());
        for spec in self.versions.iter().filter(|_| format.is_text()) {
            let (codec, automatic) = (spec.encoding.compression, spec.encoding.suffix());
            if matches!(codec, Compression::SnappyRaw | Compression::SnappyFramed) {
                return Err(format!(
                    "{engine} cannot read {codec}; ship compression = \"snappy\", which is \
                     Hadoop's framing, to a new prefix"
                ));
            }
            let shown =
                |suffix: &str| [".gz", ".zst", ".snappy"].map(|ending| suffix.ends_with(ending));
            if let Some(suffix) =
                spec.layout.suffix.as_ref().filter(|it| shown(it) != shown(&automatic))
            {
                return Err(format!(
                    "{engine} takes the codec from the end of a file's name, and the suffix \
                     {suffix:?} does not show {codec}; ship to a new prefix without `suffix`"
                ));
            }
        }
        Ok(())
    }

    /// Leaves out the columns that the table cannot call what the files call them.
    pub(super) fn leave_out_renamed(&mut self) {
        let renamed = self.columns.extract_if(.., |column| column.is_renamed());
        self.notes.extend(renamed.map(|Column { name, .. }| {
            format!("the column {name:?} is left out, since this table cannot have a column of that name")
        }));
    }

    /// Whether Parquet or ORC columns are to be matched by position, which lets them be renamed.
    pub(super) fn choose_positions(&mut self) -> bool {
        let versions = self.columns_by_version();
        let is_possible = versions.windows(2).all(|pair| pair[1].starts_with(&pair[0]));
        let by_position = is_possible && self.columns.iter().any(Column::is_renamed);
        if !by_position {
            self.leave_out_renamed();
        }
        by_position
    }

    /// The settings of OpenCSVSerde, whose own escape character would swallow backslashes.
    pub(super) fn open_csv(&mut self) -> String {
        let (engine, options) = (self.engine, self.spec().encoding.csv.clone());
        self.notes.push(format!(
            "{engine} cannot read a CSV value that holds a line break; Parquet has no such limit"
        ));
        let quote = if options.quote.is_empty() { "\"".to_owned() } else { options.quote };
        let pairs = [
            ("separatorChar", options.delimiter),
            ("quoteChar", quote),
            ("escapeChar", "\x01".into()),
        ];
        let pairs = properties("WITH SERDEPROPERTIES", &pairs).unwrap_or_default();
        format!(
            "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'\n{pairs}\nSTORED AS TEXTFILE"
        )
    }

    /// The table property that skips a CSV header, if there is one.
    pub(super) fn header_property(&self) -> Option<(&'static str, String)> {
        let has_header = self.format() == Format::Csv && self.spec().encoding.csv.header;
        has_header.then(|| ("skip.header.line.count", "1".to_owned()))
    }

    pub(super) fn choose_partitions(&mut self) -> Partitions {
        let mut keys = self.layout.iter().flatten().zip(&self.levels);
        let is_hive_style = keys.all(|(key, level)| key.name.as_ref() == Some(&level.alias))
            && self.layout.as_ref().is_some_and(|keys| keys.len() == self.levels.len());
        if !is_hive_style && self.directories.len() > DIRECTORIES_MAX {
            self.levels.clear();
            self.notes.push(format!(
                "over {DIRECTORIES_MAX} directories are too many to list, so the table has no \
                 partition columns; directories written name=value have no such limit"
            ));
        }
        if self.levels.is_empty() {
            Partitions::None
        } else if is_hive_style {
            self.notes.push("run the last statement again to take in new directories".into());
            Partitions::Discovered
        } else {
            self.notes.push(
                "it lists the directories so far; print and run it again to take in new ones"
                    .into(),
            );
            Partitions::Listed
        }
    }

    pub(super) fn column_lines(&self) -> Vec<String> {
        self.columns.iter().map(|it| format!("{} {}", name(&it.alias), type_of(it.kind))).collect()
    }

    pub(super) fn partition_lines(&self) -> Vec<String> {
        self.levels.iter().map(|level| format!("{} STRING", name(&level.alias))).collect()
    }

    /// The URL of a `directory` below the location, with a final slash.
    pub(super) fn url(&self, directory: &str) -> String {
        let location =
            match self.location.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
                None => format!("file://{}", self.location),
                // Hadoop's own name for S3.
                Some((scheme, rest))
                    if scheme.eq_ignore_ascii_case("s3") && self.engine != Engine::Athena =>
                {
                    format!("s3a://{rest}")
                }
                Some(_) => self.location.clone(),
            };
        format!("{location}/{directory}{}", if directory.is_empty() { "" } else { "/" })
    }

    /// Hive's and Athena's statement. `storage` names the format.
    pub(super) fn create_external(
        &self,
        table: &str,
        columns: Vec<String>,
        storage: String,
        settings: Option<String>,
    ) -> String {
        let partitions = self.partition_lines().join(", ");
        let clauses = [
            Some(format!("CREATE EXTERNAL TABLE IF NOT EXISTS {table} (\n{}\n)", lines(columns))),
            (!partitions.is_empty()).then(|| format!("PARTITIONED BY ({partitions})")),
            Some(storage),
            Some(format!("LOCATION {}", text(&self.url("")))),
            settings,
        ];
        Vec::from_iter(clauses.into_iter().flatten()).join("\n")
    }

    /// The statements that tell the metastore of the directories.
    pub(super) fn add_partitions(&self, table: &str, partitions: Partitions) -> Vec<String> {
        match partitions {
            Partitions::None => Vec::new(),
            Partitions::Discovered => vec![format!("MSCK REPAIR TABLE {table}")],
            Partitions::Listed => {
                let all = Vec::from_iter(self.directories.iter().map(|it| self.partition(it)));
                let add = |some: &[String]| {
                    format!("ALTER TABLE {table} ADD IF NOT EXISTS\n  {}", some.join("\n  "))
                };
                all.chunks(PARTITIONS_IN_A_STATEMENT).map(add).collect()
            }
        }
    }

    fn partition(&self, directory: &str) -> String {
        let parts = Vec::from_iter(directory.split('/'));
        let values = self.levels.iter().map(|level| {
            let value =
                &parts[level.depth][level.key.name.as_ref().map_or(0, |key| key.len() + 1)..];
            let value = match value {
                // Hive reserves that name.
                DEFAULT_PARTITION if self.engine != Engine::Spark => "__NULL__".into(),
                _ if level.is_escaped() => {
                    percent_decode_str(value).decode_utf8().unwrap_or(value.into())
                }
                _ => value.into(),
            };
            format!("{} = {}", name(&level.alias), text(&value))
        });
        format!(
            "PARTITION ({}) LOCATION {}",
            Vec::from_iter(values).join(", "),
            text(&self.url(directory))
        )
    }
}

impl Column {
    fn is_renamed(&self) -> bool {
        !self.alias.eq_ignore_ascii_case(&self.name)
    }
}
