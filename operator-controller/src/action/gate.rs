//! Starts the runs that a step waits for.

use jiff::Timestamp;
use kube::ResourceExt;
use olm_cluster::{Error, kinds};
use olm_plan::actions::{Gate, Verdict};
use olm_plan::{Family, Stop};

use crate::context::Context;

/// Why a step can't go on.
pub enum Hold {
    Running(String),
    Failed(String),
}

impl From<Hold> for Stop {
    fn from(hold: Hold) -> Self {
        match hold {
            Hold::Running(message) => Self::Awaited(message),
            Hold::Failed(message) => Self::Blocked(message),
        }
    }
}

/// What holds a step up, if anything does. A change to one of the family's runs calls for another pass.
pub async fn hold(gate: Option<Gate>, family: &Family, context: &Context) -> Result<Option<Hold>, Error> {
    let Some(gate) = gate else { return Ok(None) };
    Ok(Some(match gate.verdict(&context.runs.group(&family.name), Timestamp::now()) {
        Verdict::Open => return Ok(None),
        Verdict::Running(message) => Hold::Running(message),
        Verdict::Failed(message) => Hold::Failed(message),
        Verdict::Start(run) => match super::create(&run, context).await {
            Ok(()) => Hold::Running(gate.running(&run)),
            Err(error) if error.lacks_namespace() => Hold::Failed(gate.failure(&run, &error.to_string())),
            Err(error) => return Err(error),
        },
        Verdict::Outdated(runs) => {
            for run in runs {
                let target = kinds::ACTION.object_of(&run.metadata);
                context.writer.delete_by_uid(&target, &run.uid().unwrap_or_default()).await?;
            }
            Hold::Running("the upgrade's actions ended too long ago, and run again".into())
        }
    }))
}
