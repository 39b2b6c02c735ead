//! The HTTP proxy through which a confined command reaches hosts by name.
//!
//! A name is looked up only once it is allowed, since a lookup can carry data too. The address that
//! was judged is the one that is dialled. TLS is not opened.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy, copy_bidirectional,
};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

const LONGEST_HEAD: u64 = 64 << 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// The user's own proxy settings.
pub struct Upstream(Matcher);

impl Upstream {
    pub fn of(env: &BTreeMap<String, String>) -> Self {
        let get = |name: &str| {
            env.get(name).or(env.get(&name.to_uppercase())).cloned().unwrap_or_default()
        };
        let builder = Matcher::builder().all(get("all_proxy")).no(get("no_proxy"));
        Self(builder.http(get("http_proxy")).https(get("https_proxy")).build())
    }
}

/// Whether an address is this machine's or a local network's, and not the internet's.
pub fn is_private(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            let is_shared = matches!(ip.octets(), [100, 64..128, ..]);
            ip.is_private()
                || ip.is_loopback()
                || ip.is_link_local()
                || ip.octets()[0] == 0
                || is_shared
        }
        // Only 2000::/3 is global.
        IpAddr::V6(ip) => ip.segments()[0] & 0xE000 != 0x2000,
    }
}

struct Request {
    /// Its scheme is `https` for a tunnel.
    uri: Uri,
    /// The method and the headers, unless it is a tunnel.
    plain: Option<(String, Vec<u8>)>,
    body_len: u64,
}

/// Serves one connection. `allows` is asked about the host, and about each private address that it
/// has.
pub async fn serve<F: Future<Output = bool>>(
    client: TcpStream,
    upstream: &Upstream,
    allows: impl Fn(String, u16) -> F,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let head = read_head(&mut client).await?;
    let Some(request) = parse(&head) else {
        let why = "use CONNECT, or an http:// address and a Content-Length";
        return fail(&mut client, "400 Bad Request", why).await;
    };
    let host = request.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = request.uri.port_u16().unwrap_or(80);
    let Some(addresses) = admit(&host, port, allows).await else {
        return fail(&mut client, "403 Forbidden", &format!("the sandbox does not allow {host}"))
            .await;
    };
    let through = upstream.0.intercept(&request.uri);
    let mut server = match dial(&request, &addresses, through.as_ref()).await {
        Ok(server) => server,
        Err(error) => {
            return fail(&mut client, "502 Bad Gateway", &format!("cannot reach {host}: {error}"))
                .await;
        }
    };
    if request.plain.is_none() {
        // The user's proxy gives its own answer.
        if through.is_none() {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        } else {
            let head = read_head(&mut server).await?;
            client.write_all(&head).await?;
            // After a refusal, it would take what comes next for another request.
            if head.get(9) != Some(&b'2') {
                return Ok(());
            }
        }
        return copy_bidirectional(&mut client, &mut server).await.map(drop);
    }
    // One request only, since a second could name another host.
    let (from_client, mut to_client) = tokio::io::split(client);
    let (mut from_server, mut to_server) = tokio::io::split(server);
    let mut body = from_client.take(request.body_len);
    tokio::try_join!(copy(&mut body, &mut to_server), copy(&mut from_server, &mut to_client))
        .map(drop)
}

/// The host's addresses, of which there are none if only the user's proxy can look it up.
async fn admit<F: Future<Output = bool>>(
    host: &str,
    port: u16,
    allows: impl Fn(String, u16) -> F,
) -> Option<Vec<SocketAddr>> {
    if !allows(host.into(), port).await {
        return None;
    }
    let addresses = Vec::from_iter(lookup_host((host, port)).await.into_iter().flatten());
    let Some(private) = addresses.iter().find(|it| is_private(it.ip())) else {
        return Some(addresses);
    };
    allows(private.ip().to_canonical().to_string(), port).await.then(|| vec![*private])
}

/// Connects, and sends all of the request that comes before its body.
async fn dial(
    request: &Request,
    addresses: &[SocketAddr],
    through: Option<&Intercept>,
) -> io::Result<BufReader<TcpStream>> {
    let connecting = async {
        match through.map(Intercept::uri) {
            None if addresses.is_empty() => Err(io::Error::other("its name is not known")),
            None => TcpStream::connect(addresses).await,
            Some(proxy) if proxy.scheme_str() == Some("http") => {
                let host = proxy.host().unwrap_or_default().trim_matches(['[', ']']);
                TcpStream::connect((host, proxy.port_u16().unwrap_or(80))).await
            }
            Some(_) => Err(io::Error::other("the sandbox can use only an http:// proxy")),
        }
    };
    let mut server = BufReader::new(timeout(CONNECT_LIMIT, connecting).await??);
    let uri = &request.uri;
    let authority = uri.authority().map_or("", |it| it.as_str());
    let (line, headers) = match (&request.plain, through) {
        (None, None) => return Ok(server),
        (None, Some(_)) => (format!("CONNECT {authority}"), &[][..]),
        (Some((method, headers)), Some(_)) => (format!("{method} {uri}"), &headers[..]),
        (Some((method, headers)), None) => (
            format!("{method} {}", uri.path_and_query().map_or("/", |it| it.as_str())),
            &headers[..],
        ),
    };
    let mut head =
        [format!("{line} HTTP/1.1\r\nHost: {authority}\r\n").as_bytes(), headers].concat();
    if let Some(login) = through.and_then(Intercept::basic_auth) {
        head.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    server.write_all(&head).await.map(|()| server)
}

async fn read_head(stream: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut stream = stream.take(LONGEST_HEAD);
    // The head ends with an empty line.
    while stream.read_until(b'\n', &mut head).await? > "\r\n".len() {}
    Ok(head)
}

fn parse(head: &[u8]) -> Option<Request> {
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head).ok().filter(httparse::Status::is_complete)?;
    let (method, target) = (request.method?, request.path?);
    let is_tunnel = method.eq_ignore_ascii_case("CONNECT");
    let address = if is_tunnel { format!("https://{target}") } else { target.to_owned() };
    let uri: Uri = address.parse().ok()?;
    // Another proxy might read a login in the address as the host.
    let authority = uri.authority().filter(|it| !it.as_str().contains('@'))?;
    // A port that is no number would be judged as the default one.
    if authority.port().is_none() && authority.as_str() != authority.host() {
        return None;
    }
    if is_tunnel {
        return uri.port_u16().map(|_| Request { uri, plain: None, body_len: 0 });
    }
    let mut kept = b"Connection: close\r\n".to_vec();
    let mut body_len = None;
    for header in request.headers.iter() {
        match &*header.name.to_lowercase() {
            "host" | "connection" | "proxy-connection" | "proxy-authorization" => continue,
            "transfer-encoding" => return None,
            "content-length" if body_len.is_some() => return None,
            "content-length" => body_len = Some(str::from_utf8(header.value).ok()?.parse().ok()?),
            _ => {}
        }
        kept.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    if uri.scheme_str() != Some("http") {
        return None;
    }
    Some(Request { uri, plain: Some((method.into(), kept)), body_len: body_len.unwrap_or(0) })
}

async fn fail(client: &mut BufReader<TcpStream>, status: &str, why: &str) -> io::Result<()> {
    let len = why.len() + 1;
    let response =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len}\r\n\r\n{why}\n");
    client.write_all(response.as_bytes()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Heads are only parsed. Nothing is looked up or connected to.
    #[test]
    fn fuzz_a_head_is_refused_or_is_one_request_for_one_host() {
        let corpus = [
            "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n",
            "CONNECT [::1]:8443 HTTP/1.1\r\nProxy-Authorization: Basic YTpi\r\n\r\n",
            "GET http://a.test/b?c=d HTTP/1.1\r\nHost: b.test\r\nAccept: */*\r\n\r\n",
            "POST http://a.test:8/ HTTP/1.1\r\nContent-Length: 12\r\nConnection: a\r\n\r\n",
            "PUT http://me@a.test/ HTTP/1.0\nTransfer-Encoding: chunked\n\n",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let Some(Request { uri, plain, body_len }) = parse(&case.bytes) else { return };
            assert!(!uri.authority().unwrap().as_str().contains('@'));
            let Some((method, headers)) = plain else {
                assert!(uri.port_u16().is_some() && body_len == 0);
                return;
            };
            assert_eq!(uri.scheme_str(), Some("http"));

            // The server must read what is passed on as the proxy did.
            let mut head = format!("{method} / HTTP/1.1\r\n").into_bytes();
            head.extend(headers);
            head.extend(b"\r\n");
            let mut room = [httparse::EMPTY_HEADER; 256];
            let mut sent = httparse::Request::new(&mut room);
            assert_eq!(sent.parse(&head), Ok(httparse::Status::Complete(head.len())));
            let values = |name: &str| {
                let named = sent.headers.iter().filter(|it| it.name.eq_ignore_ascii_case(name));
                Vec::from_iter(named.map(|it| String::from_utf8_lossy(it.value).into_owned()))
            };
            for name in ["host", "proxy-authorization", "transfer-encoding"] {
                assert!(values(name).is_empty(), "{name}");
            }
            assert_eq!(values("connection"), ["close"]);
            match &values("content-length")[..] {
                [] => assert_eq!(body_len, 0),
                [length] => assert_eq!(length.parse::<u64>(), Ok(body_len)),
                several => panic!("{several:?}"),
            }
        });
    }

    #[test]
    fn a_port_that_cannot_be_read_is_refused() {
        let head = |host: &str| format!("GET http://{host}/ HTTP/1.1\r\n\r\n");
        let hosts = ["a.test", "[::1]", "a.test:81", "a.test:99999"];
        assert_eq!(
            hosts.map(|host| parse(head(host).as_bytes()).is_some()),
            [true, true, true, false]
        );
    }
}
