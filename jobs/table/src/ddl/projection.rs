//! Athena's partition projection, by which it works out a table's time directories from the clock
//! and so needs no statement for a new one.

use logferry_partition::DirectoryKey;
use logferry_record::Zone;

use super::names::Names;
use super::table::{Level, Table};

/// What can be projected, in order, with Athena's names for it.
const UNITS: [(&str, &str, &str); 4] =
    [("%Y", "yyyy", "YEARS"), ("%m", "MM", "MONTHS"), ("%d", "dd", "DAYS"), ("%H", "HH", "HOURS")];
/// The parts of a date that can have a level of their own below it, and their ranges.
const NUMBERS: [(&str, &str); 3] = [("%m", "1,12"), ("%d", "1,31"), ("%H", "0,23")];

/// One column's properties, without their prefix.
type Properties = Vec<(&'static str, String)>;

struct Projection {
    columns: Vec<(Level, Properties)>,
    /// The path below the table's location, with `${COLUMN}` for each value.
    template: String,
    /// The first directory that it shows.
    first: String,
}

/// The table's properties, if its directories can be projected. Its levels are then the projected
/// columns.
pub(super) fn projection(table: &mut Table) -> Option<Vec<(String, String)>> {
    let keys = table.layout.clone()?;
    if table.levels.iter().any(Level::is_escaped) {
        return None;
    }
    let Projection { columns, template, first } = match keys.iter().any(|key| key.name.is_some()) {
        true => column_for_each_level(table, &keys)?,
        false => one_column(table, &keys)?,
    };
    let mut settings = vec![("projection.enabled".to_owned(), "true".to_owned())];
    table.levels.clear();
    for (level, properties) in columns {
        let name = |(key, value)| (format!("projection.{}.{key}", level.alias), value);
        settings.extend(properties.into_iter().map(name));
        table.levels.push(level);
    }
    settings.push(("storage.location.template".to_owned(), table.url(&template)));
    table.notes.push(format!("the table shows the directories from {first} until tomorrow"));
    Some(settings)
}

/// The last unit of `pattern`, if it spells year, month, day and hour in that order or stops early.
fn unit_of(pattern: &str) -> Option<&'static str> {
    let directives = String::from_iter(pattern.chars().filter(|c| !"-_./".contains(*c)));
    let spells = |&n: &usize| directives == String::from_iter(UNITS[..n].iter().map(|it| it.0));
    (1..=UNITS.len()).find(spells).map(|count| UNITS[count - 1].2)
}

fn expanded(key: &DirectoryKey) -> String {
    key.pattern.replace("%F", "%Y-%m-%d")
}

/// The text of a level that has no time in it.
fn constant(key: &DirectoryKey) -> Option<String> {
    (!key.pattern.replace("%%", "").contains('%')).then(|| key.pattern.replace("%%", "%"))
}

/// The properties of a date in `pattern` whose directories begin at `depth`, and its first value.
fn date(table: &Table, depth: usize, pattern: &str) -> Option<(Properties, String)> {
    let zone: Zone = table.spec().layout.time_zone.parse().ok()?;
    let first = match table.directories.first() {
        Some(directory) => {
            let levels = directory.split('/').skip(depth).take(pattern.split('/').count());
            Vec::from_iter(levels.filter_map(|level| level.rsplit('=').next())).join("/")
        }
        None => zone.local(table.now).format(pattern).to_string(),
    };
    let unit = unit_of(pattern)?;
    let format = UNITS.iter().fold(pattern.to_owned(), |format, it| format.replace(it.0, it.1));
    let properties = vec![
        ("type", "date".to_owned()),
        ("format", format),
        // Athena's NOW is in UTC, and the directories' zone may be ahead of it.
        ("range", format!("{first},NOW+1DAYS")),
        ("interval", "1".to_owned()),
        ("interval.unit", unit.to_owned()),
    ];
    Some((properties, first))
}

/// Makes plain time directories one column. Athena reads what lies below the hour with it.
fn one_column(table: &Table, keys: &[DirectoryKey]) -> Option<Projection> {
    let depth = table.levels.first()?.depth;
    let levels = Vec::from_iter(keys[depth..].iter().map(expanded));
    let patterns = (1..=levels.len()).map(|count| levels[..count].join("/"));
    let pattern = patterns.take_while(|pattern| unit_of(pattern).is_some()).last()?;
    let (properties, first) = date(table, depth, &pattern)?;
    let mut names = Names::default();
    table.columns.iter().for_each(|column| _ = names.take(&column.alias));
    let alias = names.take_unique("dt", "dir");
    let above = keys[..depth].iter().map(|key| key.pattern.replace("%%", "%"));
    let template = Vec::from_iter(above.chain([format!("${{{alias}}}")])).join("/");
    let level = Level { depth, alias, key: DirectoryKey { name: None, pattern } };
    Some(Projection { columns: vec![(level, properties)], template, first })
}

/// Keeps the columns that `name=value` directories give, if each is a date, a part of the date above
/// it or a constant.
fn column_for_each_level(table: &Table, keys: &[DirectoryKey]) -> Option<Projection> {
    let (mut columns, mut path, mut first) = (Vec::new(), Vec::new(), None);
    for (depth, key) in keys.iter().enumerate() {
        let Some(level) = table.levels.iter().find(|level| level.depth == depth) else {
            path.push(constant(key)?);
            continue;
        };
        let number = NUMBERS.iter().find(|it| it.0 == key.pattern).filter(|_| first.is_some());
        let properties = if let Some((_, range)) = number {
            vec![("type", "integer".into()), ("range", (*range).into()), ("digits", "2".into())]
        } else if let Some(value) = constant(key).filter(|it| !it.is_empty() && !it.contains(',')) {
            vec![("type", "enum".into()), ("values", value)]
        } else {
            let (properties, value) = date(table, depth, &expanded(key))?;
            first.get_or_insert(value);
            properties
        };
        let name = key.name.as_ref().map(|name| format!("{name}=")).unwrap_or_default();
        path.push(format!("{name}${{{}}}", level.alias));
        columns.push((Level { depth, alias: level.alias.clone(), key: key.clone() }, properties));
    }
    Some(Projection { columns, template: path.join("/"), first: first? })
}
