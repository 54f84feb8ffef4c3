//! Clients of the socket and of MCP. They send what `maia` was heard to, so that all three do the same work.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use super::scene::Scene;
use crate::Result;
use crate::rig::output;

const SOCKET: &str = "run/node.sock";

/// The answer, and the milliseconds until it was whole.
fn exchange(writer: &mut impl Write, reader: &mut impl BufRead, request: &Value) -> Result<(Value, f64)> {
    let (line, mut answer, began) = (format!("{request}\n"), String::new(), Instant::now());
    writer.write_all(line.as_bytes())?;
    reader.read_line(&mut answer)?;
    let taken = began.elapsed().as_secs_f64() * 1000.0;
    Ok((serde_json::from_str(&answer)?, taken))
}

pub(super) struct Socket(UnixStream, BufReader<UnixStream>);

impl Socket {
    pub(super) fn open(scene: &Scene) -> Result<Self> {
        let stream = UnixStream::connect(scene.rig.home().join(SOCKET))?;
        Ok(Self(stream.try_clone()?, BufReader::new(stream)))
    }

    pub(super) fn time(&mut self, requests: &[Value]) -> Result<f64> {
        let mut time = |request| match exchange(&mut self.0, &mut self.1, request)? {
            (answer, taken) if answer["ok"] == true => Ok(taken),
            (answer, _) => Err(format!("{}: {answer}", request["method"]).into()),
        };
        requests.iter().map(&mut time).sum()
    }
}

/// Runs a command by way of a relay, and returns its requests for its last method.
pub(super) fn overhear(scene: &Scene, words: &str) -> Result<Vec<Value>> {
    let home = tempfile::tempdir()?;
    fs::create_dir(home.path().join("run"))?;
    let (listener, mut node) = (UnixListener::bind(home.path().join(SOCKET))?, Socket::open(scene)?);
    let relay = std::thread::spawn(move || {
        let mut heard = Vec::<Value>::new();
        for mut caller in listener.incoming().flatten() {
            for line in BufReader::new(caller.try_clone().ok()?).lines() {
                let Ok(mut request) = serde_json::from_str::<Value>(&line.ok()?) else { return Some(heard) };
                writeln!(caller, "{}", exchange(&mut node.0, &mut node.1, &request).ok()?.0).ok()?;
                request["commandId"].take();
                heard.retain(|it| it["method"] == request["method"]);
                heard.push(request);
            }
        }
        None
    });
    output(scene.maia(words).env("MAIA_HOME", home.path()))?;
    writeln!(UnixStream::connect(home.path().join(SOCKET))?)?;
    relay.join().ok().flatten().ok_or_else(|| format!("the relay failed at {words}").into())
}

pub(super) struct Mcp {
    server: Child,
    pipes: (ChildStdin, BufReader<ChildStdout>),
    tools: Vec<Value>,
}

impl Mcp {
    pub(super) fn open(scene: &Scene) -> Result<Self> {
        let mut server = scene.maia("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let pipes = server.stdin.take().zip(server.stdout.take().map(BufReader::new)).ok_or("no pipes")?;
        let mut mcp = Self { server, pipes, tools: Vec::new() };
        let client = json!({ "name": "bench", "version": "1" });
        mcp.call(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        )?;
        writeln!(mcp.pipes.0, "{}", json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        let (listed, _) = mcp.call("tools/list", json!({}))?;
        mcp.tools =
            listed["tools"].as_array().ok_or("no tools")?.iter().map(|it| it["name"].clone()).collect();
        Ok(mcp)
    }

    fn call(&mut self, method: &str, params: Value) -> Result<(Value, f64)> {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        match exchange(&mut self.pipes.0, &mut self.pipes.1, &request)? {
            (mut answer, taken) if answer["result"].is_object() && answer["result"]["isError"] != true => {
                Ok((answer["result"].take(), taken))
            }
            (answer, _) => Err(format!("{request}: {answer}").into()),
        }
    }

    /// `None` where there is no such tool.
    pub(super) fn time(&mut self, requests: &[Value]) -> Result<Option<f64>> {
        let name = json!(requests[0]["method"].as_str().unwrap_or_default().replace('.', "_"));
        let is_offered = self.tools.contains(&name);
        let time =
            |it: &Value| Ok(self.call("tools/call", json!({ "name": name, "arguments": it["input"] }))?.1);
        is_offered.then(|| requests.iter().map(time).sum()).transpose()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
