//! Makes a [`Server`] look far away: real TLS, behind a proxy on loopback that delays every byte.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use h2::server::SendResponse;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::Home;

const BUFFER_BYTES: usize = 1 << 16;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

#[derive(Clone, Copy)]
pub struct Route {
    pub round_trip: Duration,
    /// A connection is closed when it has been quiet for this long.
    pub keep_alive: Duration,
    pub offers_http2: bool,
}

pub struct Distant {
    pub url: String,
    handshakes: Arc<AtomicUsize>,
    hang_ups: watch::Sender<()>,
}

impl Distant {
    /// Stands before the home's server, with a certificate that the home's programs trust on Linux.
    pub fn start(home: &mut Home, route: Route) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let trusted = home.outside("trusted.pem");
        std::fs::write(&trusted, identity.cert.pem()).unwrap();
        home.variables
            .extend(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].map(|name| (name, trusted.display().to_string())));
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())
            .unwrap();
        config.alpn_protocols.extend(route.offers_http2.then(|| b"h2".to_vec()));
        config.alpn_protocols.push(b"http/1.1".to_vec());

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let (hang_ups, mut orders) = watch::channel(());
        let end = TlsEnd {
            acceptor: Arc::new(config).into(),
            handshakes: Arc::default(),
            server: home.server.url.clone(),
            client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
        };
        let distant = Self { url, handshakes: end.handshakes.clone(), hang_ups };
        let accept = async move {
            let mut links = tokio::task::JoinSet::new();
            loop {
                tokio::select! {
                    Ok((socket, _)) = listener.accept() => {
                        let (near, far) = tokio::io::duplex(BUFFER_BYTES);
                        links.spawn(carry(socket, near, route));
                        tokio::spawn(end.clone().serve(far));
                    }
                    order = orders.changed() => if order.is_ok() { links.abort_all() } else { return },
                }
            }
        };
        std::thread::spawn(move || runtime.block_on(accept));
        distant
    }

    /// How many connections have been made ready for a request.
    pub fn handshakes(&self) -> usize {
        self.handshakes.load(Ordering::SeqCst)
    }

    /// Closes every connection.
    pub fn hang_up(&self) {
        self.hang_ups.send_replace(());
    }
}

async fn carry(mut socket: TcpStream, far: DuplexStream, route: Route) {
    socket.set_nodelay(true).ok();
    let (from_client, to_client) = socket.split();
    let (from_server, to_server) = tokio::io::split(far);
    // Loopback connects at once. Over a real link, TCP's handshake keeps the client from sending until then.
    let connected = Instant::now() + route.round_trip;
    tokio::select! {
        () = delay(from_client, to_server, connected, route) => {}
        () = delay(from_server, to_client, connected, route) => {}
    }
}

/// One direction of the link.
async fn delay(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, connected: Instant, route: Route) {
    let (sender, mut in_flight) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let Ok(Ok(length @ 1..)) = timeout(route.keep_alive, from.read(&mut buffer)).await {
            sender.send((connected.max(Instant::now()) + route.round_trip / 2, buffer[..length].to_vec())).ok();
        }
    };
    let write = async {
        while let Some((arrival, bytes)) = in_flight.recv().await {
            sleep_until(arrival).await;
            to.write_all(&bytes).await.ok();
        }
    };
    tokio::join!(read, write);
}

/// Ends TLS and HTTP/2, since the server speaks neither.
#[derive(Clone)]
struct TlsEnd {
    acceptor: TlsAcceptor,
    handshakes: Arc<AtomicUsize>,
    server: String,
    client: reqwest::Client,
}

impl TlsEnd {
    async fn serve(self, link: DuplexStream) -> Outcome {
        let mut stream = self.acceptor.accept(link).await?;
        self.handshakes.fetch_add(1, Ordering::SeqCst);
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            let mut server = TcpStream::connect(self.server.trim_start_matches("http://")).await?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut stream, &mut server).await?;
            return Ok(());
        }
        let mut connection = h2::server::handshake(stream).await?;
        while let Some((request, respond)) = connection.accept().await.transpose()? {
            let (head, body) = request.into_parts();
            let request = self.client.request(head.method, format!("{}{}", self.server, head.uri.path()));
            tokio::spawn(pass_on(request.headers(head.headers), body, respond));
        }
        Ok(())
    }
}

async fn pass_on(
    request: reqwest::RequestBuilder,
    mut body: h2::RecvStream,
    mut respond: SendResponse<Bytes>,
) -> Outcome {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        bytes.extend(chunk);
    }
    let mut response = request.body(bytes).send().await?;
    let head = http::Response::builder().status(response.status());
    let head = head.header("content-type", &response.headers()["content-type"]).body(())?;
    let mut reply = respond.send_response(head, false)?;
    while let Some(chunk) = response.chunk().await? {
        reply.send_data(chunk, false)?;
    }
    Ok(reply.send_data(Bytes::new(), true)?)
}
