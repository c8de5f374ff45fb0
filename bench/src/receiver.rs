//! An HTTP server that takes any request, for weir to call.

use anyhow::{Context, Result, ensure};
use httparse::Status;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub async fn serve(listener: TcpListener, on_body: impl Fn(&[u8]) + Clone + Send + 'static) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(answer(stream, on_body.clone()));
    }
}

async fn answer(mut stream: TcpStream, on_body: impl Fn(&[u8])) -> Result<()> {
    let mut received = Vec::with_capacity(1_024);
    loop {
        ensure!(stream.read_buf(&mut received).await? > 0, "the caller went away");
        let mut headers = [httparse::EMPTY_HEADER; 24];
        let mut head = httparse::Request::new(&mut headers);
        let Status::Complete(head_bytes) = head.parse(&received)? else { continue };
        let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        if received.len() == head_bytes + str::from_utf8(length.context("no length")?.value)?.parse::<usize>()? {
            on_body(&received[head_bytes..]);
            return Ok(stream
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\n{}")
                .await?);
        }
    }
}
