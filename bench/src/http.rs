//! Just enough of an HTTP/1.1 client to cost one write and one read a request.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::process::PATIENCE;

/// A server, and the header lines that go with each request to it.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub headers: String,
}

impl Endpoint {
    pub fn get(&self, path: &str) -> Bytes {
        format!("GET {path} HTTP/1.1\r\nhost: {}\r\n{}\r\n", self.address, self.headers).into()
    }

    pub fn post(&self, path: &str, body: &Value) -> Bytes {
        let (Self { address, headers }, body) = (self, body.to_string());
        let content = format!("content-type: application/json\r\ncontent-length: {}", body.len());
        format!("POST {path} HTTP/1.1\r\nhost: {address}\r\n{headers}{content}\r\n\r\n{body}").into()
    }

    pub async fn connect(&self) -> Result<Connection> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(Connection { stream, buffer: BytesMut::new() })
    }

    /// One request on a connection of its own.
    pub async fn call(&self, request: &[u8]) -> Result<Response> {
        self.connect().await?.call(request).await
    }
}

pub struct Response {
    /// The path of the next page, if this is a page of a list.
    pub next: Option<String>,
    pub body: Bytes,
}

impl Response {
    pub fn json(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&self.body)?)
    }

    /// The string at a JSON Pointer.
    pub fn text(&self, pointer: &str) -> Result<String> {
        let json = self.json()?;
        let found = json.pointer(pointer).and_then(Value::as_str);
        Ok(found.with_context(|| format!("no {pointer} in {}", excerpt(&self.body)))?.to_owned())
    }
}

pub fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(body).chars().take(600).collect()
}

#[derive(Debug, thiserror::Error)]
#[error("status {0}")]
pub struct Refused(pub u16);

pub struct Connection {
    stream: TcpStream,
    buffer: BytesMut,
}

impl Connection {
    /// Any status but 2xx is an error.
    pub async fn call(&mut self, request: &[u8]) -> Result<Response> {
        let exchange = async {
            let (mut response, chunked) = self.open(request).await?;
            if chunked {
                let mut body = BytesMut::new();
                while let Some(chunk) = self.chunk().await? {
                    body.extend_from_slice(&chunk);
                }
                response.body = body.freeze();
            }
            Ok(response)
        };
        tokio::time::timeout(PATIENCE, exchange).await.context("no answer")?
    }

    /// Reads the head, and the body unless it comes in chunks, which the second value tells.
    pub async fn open(&mut self, request: &[u8]) -> Result<(Response, bool)> {
        self.stream.write_all(request).await?;
        loop {
            self.fill().await?;
            let mut headers = [httparse::EMPTY_HEADER; 24];
            let mut head = httparse::Response::new(&mut headers);
            let Status::Complete(head_bytes) = head.parse(&self.buffer)? else { continue };
            let header = |name| {
                let found = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
                found.and_then(|header| str::from_utf8(header.value).ok())
            };
            let length = header("content-length").map_or(Ok(0), str::parse)?;
            let chunked = header("transfer-encoding").is_some();
            let next = header("link").and_then(|link| link.split(['<', '>']).nth(1)).map(str::to_owned);
            let status = head.code.unwrap_or_default();

            self.buffer.advance(head_bytes);
            let body = self.take(length).await?;
            let asked = || excerpt(request).split(" HTTP/").next().unwrap_or_default().to_owned();
            if !(200..300).contains(&status) {
                return Err(Refused(status)).with_context(|| format!("{} answered: {}", asked(), excerpt(&body)));
            }
            return Ok((Response { next, body }, chunked));
        }
    }

    /// The next piece of a chunked body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        loop {
            let size = httparse::parse_chunk_size(&self.buffer).ok().context("a bad chunk size")?;
            if let Status::Complete((line_bytes, length)) = size {
                self.buffer.advance(line_bytes);
                let chunk = self.take(length as usize + "\r\n".len()).await?;
                return Ok((length > 0).then(|| chunk.slice(..length as usize)));
            }
            self.fill().await?;
        }
    }

    async fn take(&mut self, length: usize) -> Result<Bytes> {
        self.buffer.reserve(length.saturating_sub(self.buffer.len()));
        while self.buffer.len() < length {
            self.fill().await?;
        }
        Ok(self.buffer.split_to(length).freeze())
    }

    async fn fill(&mut self) -> Result<()> {
        self.buffer.reserve(16 * 1024);
        ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server closed the connection");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_connection_reads_sized_chunked_and_refused_answers() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint { address: listener.local_addr().unwrap(), headers: String::new() };
        let request = endpoint.get("/things");
        let mut received = request.to_vec();
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            for answer in [
                "HTTP/1.1 200 OK\r\nLink: </things?after=2>; rel=\"next\"\r\nContent-Length: 2\r\n\r\n[]",
                "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n",
                "HTTP/1.1 429 Too Many Requests\r\ncontent-length: 4\r\n\r\nbusy",
            ] {
                stream.read_exact(&mut received).await.unwrap();
                for byte in answer.bytes() {
                    stream.write_u8(byte).await.unwrap();
                    tokio::task::yield_now().await;
                }
            }
        });
        let mut connection = endpoint.connect().await.unwrap();
        let page = connection.call(&request).await.unwrap();
        assert_eq!((page.next.as_deref(), &page.body[..]), (Some("/things?after=2"), &b"[]"[..]));
        assert_eq!(connection.call(&request).await.unwrap().body, "abc");
        let refusal = connection.call(&request).await.err().unwrap();
        assert_eq!(format!("{refusal:#}"), "GET /things answered: busy: status 429");
    }
}
