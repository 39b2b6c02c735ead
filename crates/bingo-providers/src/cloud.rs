//! Bedrock, Vertex and Azure: their addresses, from the variables that their own SDKs read.

mod signer;

use bingo_sdk::{Code, Error, Result};
use url::Url;

pub(crate) use self::signer::Signer;
use crate::config::{Cloud, Wire};

type Variables<'a> = dyn Fn(&str) -> Option<&'a str> + 'a;

const AWS_REGION: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
const VERTEX_REGION: [&str; 2] = ["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"];
const VERTEX_PROJECT: [&str; 2] = ["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"];

/// The first of `names` that is set. It becomes part of an address, so it must be one word.
fn word<'a>(names: &[&str], variables: &Variables<'a>) -> Result<&'a str> {
    let is_word = |it: &&str| it.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    names.iter().find_map(|name| variables(name)).filter(is_word).ok_or_else(|| {
        let name = names.first().copied().unwrap_or_default();
        Error::new(Code::Config, format!("{name} is not set to a name"))
            .hint("set it, as for the cloud's own SDK")
    })
}

pub(crate) fn address(cloud: Cloud, variables: &Variables<'_>) -> Result<String> {
    Ok(match cloud {
        Cloud::Bedrock => {
            format!("https://bedrock-mantle.{}.api.aws/anthropic", word(&AWS_REGION, variables)?)
        }
        Cloud::Vertex => match word(&VERTEX_REGION, variables).unwrap_or("global") {
            "global" => "https://aiplatform.googleapis.com/v1".into(),
            area @ ("us" | "eu") => format!("https://aiplatform.{area}.rep.googleapis.com/v1"),
            region => format!("https://{region}-aiplatform.googleapis.com/v1"),
        },
        Cloud::Foundry => {
            let resource = word(&["ANTHROPIC_FOUNDRY_RESOURCE"], variables)?;
            format!("https://{resource}.services.ai.azure.com/anthropic")
        }
        Cloud::Azure => {
            let error = Error::new(Code::Config, "AZURE_OPENAI_ENDPOINT is not set");
            return Err(error.hint("set it to https://RESOURCE.openai.azure.com"));
        }
    })
}

/// The path to post to. On Vertex the model follows it.
pub(crate) fn path(
    cloud: Cloud,
    wire: Wire,
    base: &str,
    variables: &Variables<'_>,
) -> Result<String> {
    let base = base.trim_end_matches('/');
    Ok(match cloud {
        Cloud::Vertex => {
            let region = word(&VERTEX_REGION, variables).unwrap_or("global");
            let project = word(&VERTEX_PROJECT, variables)?;
            format!("{base}/projects/{project}/locations/{region}/publishers/anthropic/models")
        }
        Cloud::Azure if !base.contains("/openai/v1") => {
            wire.path(&format!("{}/openai/v1", base.trim_end_matches("/openai")))
        }
        _ => wire.path(base),
    })
}

pub(crate) fn vertex_url(models: &Url, model: &str) -> Url {
    let mut url = models.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.push(&format!("{model}:streamRawPredict"));
    }
    url
}
