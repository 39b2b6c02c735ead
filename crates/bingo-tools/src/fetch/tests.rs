use bingo_sdk::limits::{TOOL_OUTPUT, encoded_len};
use bingo_sdk::testing::PNG;
use bingo_sdk::{BlobId, Part};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;
use crate::ToolsConfig;
use crate::testing::Project;

fn response(status: &str, header: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\n{header}\r\n\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

fn typed(media_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    response("200 OK", &format!("Content-Type: {media_type}"), body)
}

fn redirect(to: &str) -> Vec<u8> {
    response("302 Found", &format!("Location: {to}"), "")
}

/// Gives the URL of a loopback server that sends `responses` in turn.
async fn serve(responses: impl Into<Vec<Vec<u8>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, responses) =
        (format!("http://{}/", listener.local_addr().unwrap()), responses.into());
    tokio::spawn(async move {
        for response in responses {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut request = BufReader::new(&mut stream).lines();
            while request.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            let _ = stream.write_all(&response).await;
        }
    });
    url
}

async fn fetched(response: Vec<u8>) -> String {
    Project::new().ok("fetch", json!({"url": serve([response]).await})).await
}

#[tokio::test]
async fn html_comes_as_markdown_in_the_charset_that_the_server_names() {
    let html = b"<script>x()</script><h1>Caf\xE9</h1><ul><li><a href=/a>menu</a></ul>";
    let markdown = fetched(typed("Text/HTML; Charset=\"ISO-8859-1\"", html)).await;
    assert_eq!(markdown, "# Café\n\n* [menu](/a)");
    assert_eq!(fetched(typed("application/json", "\u{feff}[\"<b>\"]")).await, "[\"<b>\"]");
}

#[tokio::test]
async fn html_too_deep_to_convert_comes_as_it_is() {
    for tag in ["<div>", "<b>", "<blockquote>"] {
        let deepest = tag.repeat(html::MAX_DEPTH - 3) + "x";
        assert!(!fetched(typed("text/html", deepest)).await.contains('<'));
    }
    let too_deep = "<span>".repeat(5000);
    assert_eq!(fetched(typed("text/html", &too_deep)).await, format!("{UNCONVERTED}{too_deep}"));
}

#[test]
fn html_that_stands_for_far_more_than_its_size_is_not_converted() {
    let unclosed = |tags| String::from_iter((0..tags).map(|number| format!("<b id={number}>")));
    let long = "x".repeat(100_000);
    for html in [
        format!("<p>{}{}", unclosed(100), "<p>y".repeat(10_000)),
        format!("<p><a href={long}>{}", "<p>y".repeat(10_000)),
        format!("<table><tr><th>{long}{}", "<tr><td>y".repeat(10_000)),
        format!("<table><tr>{}{}", "<th>".repeat(10_000), "<tr><td>y".repeat(10_000)),
        format!("{}<pre>{}", "<blockquote>".repeat(120), "y\n".repeat(200_000)),
        "<code>`".repeat(100),
    ] {
        assert_eq!(html::to_markdown(&html, &CancellationToken::new()), None, "{html:.40}");
    }
    let table = format!("<table><tr><th>a<th>b{}", "<tr><td><code>1</code><td>2".repeat(5000));
    let markdown = html::to_markdown(&table, &CancellationToken::new()).unwrap();
    assert_eq!(markdown, format!("| a   | b |\n| --- | - |{}", "\n| `1` | 2 |".repeat(5000)));
}

#[tokio::test]
async fn an_image_is_shown() {
    let url = serve([typed("application/octet-stream", PNG)]).await;
    let image = Part::Image { blob: BlobId::of(PNG), media_type: "image/png".into() };
    assert_eq!(Project::new().call("fetch", json!({"url": url})).await.output.parts, [image]);
}

#[tokio::test]
async fn a_long_text_comes_in_pages() {
    let body = typed("text/plain", "名".repeat(10_241));
    let (mut project, url) = (Project::new(), serve([body.clone(), body]).await);
    let first = project.ok("fetch", json!({"url": url})).await;
    assert!(encoded_len(&first) < TOOL_OUTPUT);
    assert!(first.ends_with("名\n[30720 of 30723 bytes. Read on with offset=30720.]"));
    assert_eq!(project.ok("fetch", json!({"url": url, "offset": 30720})).await, "名");
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_server() {
    let mut project = Project::new();
    let url = serve([redirect("/new"), typed("text/plain", "here")]).await;
    assert_eq!(project.ok("fetch", json!({"url": url})).await, format!("[From {url}new]\nhere"));

    let other = serve([typed("text/plain", "not judged")]).await;
    assert_eq!(
        project.err("fetch", json!({"url": serve([redirect(&other)]).await})).await,
        format!("That redirects to another server: {other}\nFetch that URL if you want it.")
    );
}

#[tokio::test]
async fn every_hop_of_a_redirect_is_judged() {
    let mut project = Project::new();
    let url = serve([redirect("/open"), redirect("private"), typed("text/plain", "no")]).await;
    project.context.refused.push(json!({"url": format!("{url}private")}));
    assert_eq!(
        project.err("fetch", json!({"url": url})).await,
        format!(
            "That redirects to an address that this call may not reach: {url}private\nFetch that \
             URL if you want it."
        )
    );
}

#[test]
fn only_the_step_up_to_https_may_change_the_origin() {
    let same = |from, to| is_same_server(&Url::parse(from).unwrap(), &Url::parse(to).unwrap());
    assert!(same("http://a.test/", "https://a.test/b"));
    assert!(!same("https://a.test/", "http://a.test/"));
    assert!(!same("http://a.test/", "https://b.test/"));
    assert!(!same("http://a.test/", "https://a.test:8443/"));
}

#[tokio::test]
async fn a_bad_response_says_what_happened() {
    let mut project = Project::new();
    let too_large = "The response is past the limit of 8 MiB. Download it through bash.";
    for (responses, advice) in [
        (
            vec![response("404 Not Found", "Content-Type: text/html", "<p>Gone</p>")],
            "The server answered 404 Not Found. Check the URL, or try another.\nGone",
        ),
        (vec![typed("text/plain", vec![b'a'; MAX_BYTES + 1])], too_large),
        (vec![response("200 OK", "Content-Length: 9000000000", "")], too_large),
        (
            vec![typed("application/zip", "PK\0")],
            "The response is binary, not text. Download it through bash.",
        ),
        (
            vec![redirect("/"); 11],
            "Cannot fetch that: it redirects in circles. Check the URL, or try another.",
        ),
    ] {
        assert_eq!(project.err("fetch", json!({"url": serve(responses).await})).await, advice);
    }
    let file = project.effects("fetch", json!({"url": "file:///notes"})).await;
    assert!(file.unwrap_err().starts_with("That is not a web address."));
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let config = ToolsConfig { fetch_timeout_s: NonZeroU64::MIN, ..ToolsConfig::default() };
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", silent.local_addr().unwrap());
    let advice = Project::with(config).err("fetch", json!({"url": url})).await;
    assert_eq!(advice, "Timed out after 1 s. Try later, or another URL.");
}

#[tokio::test]
async fn a_page_is_decoded_as_it_says_itself_and_a_pdf_is_named() {
    for meta in ["<META charset='Shift_JIS'>", r#"<meta content="text/html; charset=shift_jis">"#] {
        let page = [meta.as_bytes(), b"<p>\x93\xfa\x96\x7b"].concat();
        assert_eq!(fetched(typed("text/html", page)).await, "日本");
    }
    let gzip = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\xcb\xc8\x04\0\xac\x2a\x93\xd8\x02\0\0\0";
    assert_eq!(fetched(response("200 OK", "Content-Encoding: gzip", gzip)).await, "hi");
    let url = serve([typed("application/octet-stream", "%PDF-1.7")]).await;
    assert!(Project::new().err("fetch", json!({"url": url})).await.contains("is a PDF"));
}
