//! Projects. To the home a project is only the first part of a name, so one exists if it holds a
//! logstore, or was created here and is in the ledger `projects`.

use std::collections::BTreeMap;

use logferry_home::{Change, HomeError, Ledger, Name, State};
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::absent::{REDUNDANCY, refuse_protection};
use super::host::DEFAULT_PROJECT;
use super::responses::{done, reply};
use crate::access::{Right, Scope};
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::lenient::or_default;

/// Many calls read every project.
const DESCRIPTION_BYTES_MAX: usize = 8 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Project {
    description: String,
    created: Timestamp,
    edited: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
struct Projects(BTreeMap<String, Project>);

impl State for Projects {
    /// A name, and what it now stands for.
    type Event = (String, Option<Project>);

    fn apply(&mut self, _: u64, (name, project): Self::Event) {
        match project {
            Some(project) => self.0.insert(name, project),
            None => self.0.remove(&name),
        };
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    #[serde(deserialize_with = "or_default")]
    project_name: String,
    #[serde(deserialize_with = "or_default")]
    description: String,
}

impl Request {
    fn of(call: &Call) -> Result<Self, ApiError> {
        let request: Self = call.json("ParameterInvalid")?;
        refuse_protection(&call.json("ParameterInvalid")?)?;
        if request.description.len() > DESCRIPTION_BYTES_MAX {
            return Err(ApiError::parameter(format!(
                "description is over {DESCRIPTION_BYTES_MAX} bytes"
            )));
        }
        Ok(request)
    }
}

fn ledger(call: &Call) -> Ledger<Projects> {
    call.home().ledger("projects")
}

fn all(call: &Call) -> Result<BTreeMap<String, Project>, HomeError> {
    let mut projects = ledger(call).refresh()?.0.clone();
    for logstore in call.api.catalog()?.logstores.values() {
        let implied =
            Project { created: logstore.created, edited: logstore.created, ..Project::default() };
        projects.entry(logstore.name.project().to_owned()).or_insert(implied);
    }
    projects.entry(DEFAULT_PROJECT.to_owned()).or_default();
    Ok(projects)
}

impl Call {
    /// The request's project, if the key has a right on anything in it.
    pub(super) fn existing_project(&self) -> Result<Project, ApiError> {
        let name = self.project();
        if !self.principal.sees_project(&name) {
            self.require_in(Right::Read, &Scope::Project(name.clone()))?;
        }
        all(self)?.remove(&name).ok_or_else(|| {
            let fix = "create it, or if this is a part of the server's own host name, give that to `serve --domain`";
            ApiError::missing("ProjectNotExist", format!("there is no project {name}; {fix}"))
        })
    }
}

fn shown(name: &str, project: &Project, time: fn(Timestamp) -> String) -> Value {
    json!({
        "projectName": name,
        "description": project.description,
        "status": "Normal",
        "owner": "",
        "region": "local",
        "resourceGroupId": "",
        "dataRedundancyType": REDUNDANCY,
        "createTime": time(project.created),
        "lastModifyTime": time(project.edited),
    })
}

pub(super) fn show_or_list(call: &Call) -> ApiResult {
    // Only a listing is paged, which tells the two apart under a host name that we do not know.
    let is_paged = call.query.pairs().any(|(key, _)| key == "offset" || key == "size");
    if let Some(name) = call.named_project().filter(|_| !is_paged) {
        let time = |time: Timestamp| time.datetime().format("%F %T").to_string();
        return reply(shown(&name, &call.existing_project()?, time));
    }
    let part = call.query.get("projectName").unwrap_or_default();
    let is_listed =
        |(name, _): &(String, Project)| name.contains(part) && call.principal.sees_project(name);
    let projects = all(call)?.into_iter().filter(is_listed).collect();
    call.page("projects", 100, projects, |(name, it)| {
        Ok(shown(&name, &it, |time| time.seconds().to_string()))
    })
}

pub(super) fn create(call: &Call) -> ApiResult {
    let Request { project_name: name, description } = Request::of(call)?;
    call.require_in(Right::Admin, &Scope::Project(name.clone()))?;
    let is_label = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !is_label || !(3..=63).contains(&name.len()) || name.trim_matches('-') != name {
        let rule = "3 to 63 lower-case letters, digits and inner hyphens";
        return Err(ApiError::parameter(format!(
            "a project's name is a part of a host name; give {rule}"
        )));
    }
    let (is_implied, now) = (all(call)?.contains_key(&name), call.home().now());
    let new = Project { description, created: now, edited: now };
    ledger(call).update(|projects| {
        if is_implied || projects.0.contains_key(&name) {
            return Err(ApiError::bad(
                "ProjectAlreadyExist",
                format!("project {name} exists already"),
            ));
        }
        Ok(Some((name.clone(), Some(new.clone()))))
    })?;
    done()
}

pub(super) fn update(call: &Call) -> ApiResult {
    call.require_in(Right::Admin, &Scope::Project(call.project()))?;
    let Request { description, .. } = Request::of(call)?;
    store(
        call,
        Some(Project { description, edited: call.home().now(), ..call.existing_project()? }),
    )
}

/// As in the hosted service, its logstores and jobs go with it.
pub(super) fn delete(call: &Call) -> ApiResult {
    call.require_in(Right::Admin, &Scope::Project(call.project()))?;
    let name =
        call.named_project().ok_or_else(|| ApiError::parameter("name the project in the host"))?;
    call.existing_project()?;
    let (is_inside, mut folders) = (|it: &Name| it.project() == name, Vec::new());
    call.home().update(|catalog| {
        let logstores = Vec::from_iter(catalog.logstores.values().filter(|it| is_inside(&it.name)));
        let is_ours = |id| logstores.iter().any(|logstore| logstore.id == id);
        let mut jobs = Vec::new();
        for job in catalog.jobs.values() {
            let mut used = job.source.iter().chain(&job.outputs).copied();
            if is_inside(&job.name) && used.clone().next().is_some_and(is_ours) {
                jobs.push(job);
            } else if used.any(is_ours) {
                let message =
                    format!("a job of another project uses project {name}; delete that job first");
                return Err(HomeError::Refused(message));
            }
        }
        folders = jobs
            .iter()
            .map(|it| it.folder())
            .chain(logstores.iter().map(|it| it.folder()))
            .collect();
        let jobs = jobs.iter().map(|job| Change::RemoveJob(job.name.clone()));
        Ok(jobs.chain(logstores.iter().map(|it| Change::RemoveLogstore(it.name.clone()))).collect())
    })?;
    tracing::info!(project = name, key = call.principal.key_id(), "deleted");
    let mut removals = folders.iter().map(|folder| call.home().store().remove_folder(folder));
    removals.try_for_each(|removal| removal.map_err(HomeError::from))?;
    store(call, None)
}

fn store(call: &Call, project: Option<Project>) -> ApiResult {
    ledger(call).update(|_| Ok::<_, HomeError>(Some((call.project(), project.clone()))))?;
    done()
}
