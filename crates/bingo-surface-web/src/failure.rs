//! An error as a page. The script shows the text of such a page where a form has failed.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bingo_sdk::{Code, Error};

use crate::html;

pub(crate) struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Io | Code::Internal | Code::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
            // The script tries again after this one.
            Code::Closed | Code::SessionLost => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        let Error { message, hint, .. } = self.0;
        (status, html::layout::message(&sentence(&message), &sentence(&hint.unwrap_or_default())))
            .into_response()
    }
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}
