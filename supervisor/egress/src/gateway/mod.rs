//! Takes a sandbox's requests for its model, puts the real key in place of the stand-in, and streams the replies.

mod reply;

use std::cell::{OnceCell, RefCell};
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HOST, HeaderMap, HeaderValue,
};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use maia_agents::Pulse;
use maia_api::connection::Secret;
use maia_api::turn::Reason;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use self::reply::{Exchange, Reply, Scrubber};
use crate::dial;
use crate::gate::Gate;

const API_KEY: &str = "x-api-key";
/// Each has buffers in the keeper, which is outside the Session's limits. More wait their turn.
const MOST_CLIENTS: usize = 128;
const BUFFER_BYTES: usize = 64 << 10;
/// They are about one connection, or could have a reply come in a form in which the key would not be found.
#[rustfmt::skip]
const DROPPED: [&str; 10] = [
    "connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
    "expect", "range",
];

type Answer = Response<Either<Reply, Full<Bytes>>>;
type Upstream = RefCell<Option<SendRequest<Incoming>>>;

pub struct Gateway {
    secret: Secret,
    token: String,
    patience: Duration,
    pulse: Arc<Mutex<Pulse>>,
    tls: OnceCell<TlsConnector>,
    clients: Semaphore,
}

impl Gateway {
    /// `token` stands in for the key. `patience` is how long the model may be silent.
    pub fn new(secret: Secret, token: String, patience: Duration, pulse: Arc<Mutex<Pulse>>) -> Self {
        Self { secret, token, patience, pulse, tls: OnceCell::new(), clients: Semaphore::new(MOST_CLIENTS) }
    }

    /// Each client has a connection of its own to the server, for as long as it keeps its own.
    pub(crate) async fn serve(&'static self, gate: &'static Gate, client: TcpStream) -> Option<()> {
        let (_place, upstream) = (self.clients.acquire().await.ok()?, Upstream::default());
        // HTTP marks the end of a reply itself.
        rustix::net::sockopt::set_socket_linger(&client, None).ok()?;
        let service =
            service_fn(|request| async { Ok::<_, Infallible>(self.answer(gate, &upstream, request).await) });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.max_buf_size(BUFFER_BYTES).serve_connection(TokioIo::new(client), service).await.ok()
    }

    async fn answer(
        &'static self,
        gate: &Gate,
        upstream: &Upstream,
        mut request: Request<Incoming>,
    ) -> Answer {
        if let Err((status, why)) = self.rewrite(&mut request) {
            gate.count();
            return refusal(status, why);
        }
        let is_for_model =
            request.method() == Method::POST && !request.uri().path().ends_with("count_tokens");
        let exchange = Exchange::begin(is_for_model.then_some(&*self.pulse));
        let (status, reason, why) = match timeout(self.patience, self.forward(gate, upstream, request)).await
        {
            Ok(Ok(response))
                if response.headers().get_all(CONTENT_ENCODING).iter().all(|it| it == "identity") =>
            {
                return self.pass_back(response, exchange);
            }
            Ok(Ok(_)) => {
                (StatusCode::BAD_GATEWAY, Reason::ModelServerError, "it compressed its reply unasked".into())
            }
            Ok(Err((reason, why))) => (StatusCode::BAD_GATEWAY, reason, why),
            Err(_) => (StatusCode::GATEWAY_TIMEOUT, Reason::ModelStreamStalled, "it did not answer".into()),
        };
        exchange.note_fault(reason);
        refusal(status, &format!("{}: {why}", self.secret.base_url))
    }

    fn rewrite(&self, request: &mut Request<Incoming>) -> Result<(), (StatusCode, &'static str)> {
        let Secret { base_url, key, .. } = &self.secret;
        let target = request.uri().path_and_query().map_or("", |it| it.as_str());
        let is_tunnel = matches!(*request.method(), Method::CONNECT | Method::TRACE)
            || request.uri().authority().is_some();
        let uri = format!("{}{target}", base_url.path)
            .parse()
            .ok()
            .filter(|_| !is_tunnel && stays_beneath(request.uri().path()));
        *request.uri_mut() =
            uri.ok_or((StatusCode::FORBIDDEN, "only paths beneath the Connection's base URL are passed on"))?;

        let headers = request.headers_mut();
        let as_bearer =
            headers.remove(AUTHORIZATION).is_some_and(|it| it == format!("Bearer {}", self.token));
        let as_key = headers.remove(API_KEY).is_some_and(|it| it == self.token);
        if !as_bearer && !as_key {
            return Err((StatusCode::UNAUTHORIZED, "that is not this Session's token"));
        }
        drop_unwanted(headers);
        // They could have a shared front end take the key to another site.
        ["forwarded", "x-forwarded-host", "x-original-url", "x-rewrite-url"]
            .iter()
            .for_each(|name| drop(headers.remove(*name)));
        let value = |text: &str| {
            HeaderValue::from_str(text).or(Err((StatusCode::BAD_GATEWAY, "the key is damaged: log in again")))
        };
        if as_bearer {
            headers.insert(AUTHORIZATION, value(&format!("Bearer {key}"))?);
        }
        if as_key || headers.contains_key("anthropic-version") {
            headers.insert(API_KEY, value(key)?);
        }
        headers.insert(HOST, value(&base_url.authority)?);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(())
    }

    async fn forward(
        &self,
        gate: &Gate,
        upstream: &Upstream,
        request: Request<Incoming>,
    ) -> Result<Response<Incoming>, (Reason, String)> {
        let mut open = upstream.take();
        if let Some(sender) = &mut open
            && sender.ready().await.is_err()
        {
            open = None;
        }
        let mut sender = match open {
            Some(sender) => sender,
            None => {
                self.connect(gate).await.map_err(|error| (Reason::ModelUnreachable, error.to_string()))?
            }
        };
        let response = sender.send_request(request).await;
        upstream.replace(Some(sender));
        response.map_err(|error| (Reason::ModelStreamBroken, error.to_string()))
    }

    async fn connect(&self, gate: &Gate) -> io::Result<SendRequest<Incoming>> {
        async fn speak(
            stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        ) -> io::Result<SendRequest<Incoming>> {
            let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
            spawn_local(connection);
            Ok(sender)
        }
        let url = &self.secret.base_url;
        let stream = dial::named(gate, url).await?;
        gate.observer.reached(format!("{}:{}", url.host, url.port));
        rustix::net::sockopt::set_socket_linger(&stream, None)?;
        if !url.is_secure {
            return speak(stream).await;
        }
        let name = ServerName::try_from(url.host.clone()).map_err(io::Error::other)?;
        speak(self.tls.get_or_init(|| self.trust()).connect(name, stream).await?).await
    }

    #[expect(
        deprecated,
        reason = "ring has no post-quantum exchange, and the provider that has takes minutes to build"
    )]
    fn trust(&self) -> TlsConnector {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.secret.authorities {
            Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().expect("ring has them all");
        Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()
    }

    fn pass_back(&'static self, response: Response<Incoming>, exchange: Exchange) -> Answer {
        let (mut head, body) = response.into_parts();
        match Reason::of_status(head.status.as_u16().into()) {
            Some(reason) => exchange.note_fault(reason),
            None => exchange.note_answer(),
        }
        drop_unwanted(&mut head.headers);
        // Claude Code would try for minutes, in case its token is renewed. This key never is.
        if head.status == StatusCode::UNAUTHORIZED {
            head.headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        // The reason phrase is among them.
        head.extensions.clear();
        let scrubber = Scrubber::new(&self.secret.key);
        let tainted = Vec::from_iter(
            head.headers.iter().filter(|(_, it)| scrubber.finds(it.as_bytes())).map(|(it, _)| it.clone()),
        );
        tainted.iter().for_each(|name| drop(head.headers.remove(name)));
        Response::from_parts(head, Either::Left(Reply::new(body, scrubber, exchange, self.patience)))
    }
}

fn drop_unwanted(headers: &mut HeaderMap) {
    DROPPED.iter().for_each(|name| drop(headers.remove(*name)));
}

/// However a server decodes it.
fn stays_beneath(path: &str) -> bool {
    let path = path.to_lowercase();
    path.starts_with('/')
        && !path.starts_with("//")
        && !["..", "\\", "%2e", "%5c", "%25"].iter().any(|it| path.contains(it))
}

/// In a form that both vendors' clients show.
fn refusal(status: StatusCode, why: &str) -> Answer {
    let body =
        json!({ "type": "error", "error": { "type": "api_error", "message": format!("Maia: {why}") } });
    let response = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    response.body(Either::Right(body.to_string().into())).expect("its parts are valid")
}
