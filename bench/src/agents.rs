//! What Maia adds to an executor. This program plays the executor, the model and the model's client, so that their own
//! time is next to nothing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::Result;
use crate::rig::{Rig, output};
use crate::timing::Samples;

pub(crate) const FLAG: &str = "--play";
const PIECES: usize = 200;
const BETWEEN_PIECES: Duration = Duration::from_millis(25);
const REQUESTS: usize = 300;
const STARTS: usize = 60;
/// About what a coding agent sends in the middle of a conversation.
const REQUEST_BYTES: usize = 100_000;

pub(crate) fn now_ms() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() * 1000.0
}

pub(crate) fn play(arguments: &[String]) -> Result {
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["executor"] => be_executor(),
        ["client", address, keeps] => be_client(address, *keeps == "kept"),
        _ => Err("there is no such part".into()),
    }
}

/// An ACP agent. Its message is how many times to say what time it is.
fn be_executor() -> Result {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let count = request["params"]["prompt"][0]["text"].as_str().map_or(Ok(0), str::parse)?;
        for number in 0..count {
            sleep(BETWEEN_PIECES * u32::from(number > 0));
            let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "text": format!("{}\n", now_ms()) } });
            println!("{}", json!({ "method": "session/update", "params": { "update": update } }));
        }
        let result = json!({ "protocolVersion": 1, "sessionId": "only", "stopReason": "end_turn" });
        println!("{}", json!({ "id": request["id"], "result": result }));
    }
    Ok(())
}

/// Prints the time to the first byte of each reply.
fn be_client(address: &str, keeps_connection: bool) -> Result {
    let key = std::env::var("OPENAI_API_KEY").unwrap_or_default();
    let head = format!(
        "POST /v1/responses HTTP/1.1\r\nHost: model\r\nAuthorization: Bearer {key}\r\nContent-Length: {REQUEST_BYTES}\r\n\r\n"
    );
    let (request, mut kept) = (head + &"x".repeat(REQUEST_BYTES), None);
    for _ in 0..REQUESTS {
        let began = Instant::now();
        let mut stream = kept.take().map_or_else(|| TcpStream::connect(address).map(BufReader::new), Ok)?;
        stream.get_ref().set_nodelay(true)?;
        stream.get_mut().write_all(request.as_bytes())?;
        let is_good = stream.fill_buf()?.starts_with(b"HTTP/1.1 200");
        println!("{}", is_good.then(|| began.elapsed().as_secs_f64() * 1000.0).ok_or("a request failed")?);
        stream.skip_until(b'!')?;
        kept = keeps_connection.then_some(stream);
        sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn serve_model() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let answer = |stream: TcpStream| -> std::io::Result<()> {
        stream.set_nodelay(true)?;
        let (mut reader, mut body) = (BufReader::new(&stream), vec![0; REQUEST_BYTES]);
        while reader.by_ref().lines().map_while(std::io::Result::ok).any(|line| line.is_empty()) {
            reader.read_exact(&mut body)?;
            (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n!")?;
        }
        Ok(())
    };
    let address = listener.local_addr()?.to_string();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(stream))));
    Ok(address)
}

fn row(name: &str, samples: &Samples) {
    println!("| {name} | {:.2} | {:.2} |", samples.median(), samples.percentile(95));
}

struct Stage<'a> {
    rig: &'a Rig,
    folder: &'a Path,
    own: &'a str,
}

impl Stage<'_> {
    fn ask(&self, arguments: &[&str]) -> Result<Value> {
        self.rig.ask(self.folder, arguments)
    }

    fn create(&self, more: &[&str]) -> Result<String> {
        let words = [
            &["session", "create", "--executor=acp", "--read", self.own],
            more,
            &["--", self.own, FLAG, "executor"],
        ];
        let made = self.rig.maia(self.folder, &words.concat()).stdout(Stdio::piped()).output()?;
        Ok(String::from_utf8(made.stdout)?.trim().into())
    }

    fn streaming(&self, count: usize) -> Result<Samples> {
        let (ids, mut readers) =
            (Result::<Vec<_>>::from_iter((0..count).map(|_| self.create(&[])))?, Vec::new());
        for id in &ids {
            let mut attached =
                self.rig.maia(self.folder, &["session", "attach", id]).stdout(Stdio::piped()).spawn()?;
            let lines = BufReader::new(attached.stdout.take().ok_or("it has no output")?)
                .lines()
                .map_while(std::io::Result::ok);
            let delays = lines.filter_map(|line| Some(now_ms() - line.trim().parse::<f64>().ok()?));
            readers.push((attached, std::thread::spawn(|| Vec::from_iter(delays.take(PIECES)))));
        }
        ids.iter().try_for_each(|id| {
            self.ask(&["session", "turn", "send", "--session", id, &PIECES.to_string()]).map(drop)
        })?;
        let (attached, readers): (Vec<_>, Vec<_>) = readers.into_iter().unzip();
        let delays = readers.into_iter().flat_map(|reader| reader.join().unwrap_or_default()).collect();
        ids.iter().try_for_each(|id| self.ask(&["session", "stop", id]).map(drop))?;
        attached.into_iter().try_for_each(|mut it| it.wait().map(drop))?;
        Ok(Samples(delays))
    }

    /// From the start of a command to the executor's first words: by itself, and with Maia.
    fn starts(&self) -> Result<[Samples; 2]> {
        let [mut bare, mut contained] = [Samples::default(), Samples::default()];
        for _ in 0..STARTS {
            sleep(Duration::from_millis(50));
            let began = now_ms();
            let mut child = Command::new(self.own)
                .args([FLAG, "executor"])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            let prompt = json!({ "params": { "prompt": [{ "text": "1" }] } });
            writeln!(child.stdin.take().ok_or("it has no input")?, "{prompt}")?;
            let said: Value = serde_json::from_str(
                String::from_utf8(child.wait_with_output()?.stdout)?.lines().next().unwrap_or_default(),
            )?;
            let time_in = |text: &Value| text.as_str().unwrap_or_default().trim().parse::<f64>();
            bare.0.push(time_in(&said["params"]["update"]["content"]["text"])? - began);

            sleep(Duration::from_millis(50));
            let (began, id) = (now_ms(), self.create(&["--message=1"])?);
            contained
                .0
                .push(time_in(&self.ask(&["session", "turn", "wait", "--session", &id])?["reply"])? - began);
            self.ask(&["session", "stop", &id])?;
        }
        Ok([bare, contained])
    }
}

pub(crate) fn overheads(rig: &Rig) -> Result {
    let (own, folder, model) = (std::env::current_exe()?, rig.workspace("agents")?, serve_model()?);
    let stage = Stage { rig, folder: &folder, own: own.to_str().ok_or("this program's path is not UTF-8")? };
    let key = folder.with_file_name("key");
    std::fs::write(&key, "a-made-up-key")?;
    let login = [
        "login",
        "gateway",
        "--name=bench",
        "--project=.",
        "--max-sessions=64",
        "--api-key-stdin",
        "--yes",
        "--base-url",
    ];
    output(rig.maia(&folder, &login).arg(format!("http://{model}")).stdin(std::fs::File::open(key)?))?;

    println!("| Executors | Median, ms | 95th percentile, ms |\n|---|---|---|");
    for count in [1, 50] {
        row(&format!("From its output to `session attach`, {count} at once"), &stage.streaming(count)?);
    }
    for connection in ["kept", "new"] {
        let direct = [stage.own, FLAG, "client", &model, connection];
        let contained = [
            "exec",
            "--connection=bench",
            "--read",
            stage.own,
            "--",
            stage.own,
            FLAG,
            "client",
            "127.0.0.1:6242",
            connection,
        ];
        let mut bare = rig.command(direct[0], &folder);
        bare.args(&direct[1..]);
        for (name, mut command) in [("direct", bare), ("through the keeper", rig.maia(&folder, &contained))] {
            let times = String::from_utf8(output(command.stdout(Stdio::piped()))?)?;
            row(
                &format!("A reply's first byte on a {connection} connection, {name}"),
                &Samples(times.lines().flat_map(str::parse).collect()),
            );
        }
    }
    let [bare, contained] = stage.starts()?;
    row("From the start to its first words, bare", &bare);
    row("The same with `session create --message`", &contained);
    println!();
    Ok(())
}
