//! Checks which state survives a reconnection, against a fake agent that sends a few frames.

use std::time::Duration;

use spanfuzz_agents::frame::{self, PREAMBLE};
use spanfuzz_agents::{Agents, Settings};
use spanfuzz_observation::DescribeRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

const LINKS: u8 = 4;
const DROPPED: u8 = 3;

/// On each link, the agent sends one key and its count of dropped reports. A Describe closes the link.
async fn agent(listener: TcpListener) -> std::io::Result<()> {
    for build in b'a'.. {
        let (mut socket, _) = listener.accept().await?;
        socket.write_all(PREAMBLE).await?;
        socket.read_exact(&mut [0; PREAMBLE.len()]).await?;
        let mut command = Vec::new();
        while command != frame::describe(DescribeRequest::default())[4..] {
            command.resize(socket.read_u32().await? as usize, 0);
            socket.read_exact(&mut command).await?;
            if command[0] == 0x01 {
                socket.write_all(&[b"\0\0\0\x0c\x81\x04shop\x02go\x01\x01", &[build][..]].concat()).await?;
                socket.write_all(b"\0\0\0\x0a\x83\x01\x00\x01f\x01g\x01\x01\x00").await?;
                socket.write_all(&[0, 0, 0, 5, 0x85, 0, DROPPED, 1, 0]).await?;
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn dropped_reports_add_up_and_nothing_else_does() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addresses = vec![listener.local_addr().unwrap().to_string()];
    let test = async {
        spawn_local(agent(listener));
        let deadline = Duration::from_secs(60);
        let agents = Agents::connect(Settings { addresses, deadline, ..Settings::default() }).await.unwrap();
        for link in 1..=LINKS {
            while agents.dropped() != u64::from(link * DROPPED) {
                sleep(Duration::from_millis(5)).await;
            }
            assert_eq!(Vec::from_iter(&agents.builds()["shop"]), [&char::from(b'a' + link - 1).to_string()]);
            agents.describe(DescribeRequest::default()).await;
        }
        assert_eq!(agents.losses(), u64::from(LINKS));
        assert_eq!((agents.peers().len(), agents.edges().borrow().ids().count()), (1, 1));
        let notices = agents.take_notices();
        let warnings: Vec<_> = notices.iter().filter(|line| line.contains("shop drops reports")).collect();
        assert!(
            warnings.len() == 2 && warnings[0].contains("(3 ") && warnings[1].contains("(12 "),
            "{notices:?}"
        );
    };
    tokio::time::timeout(Duration::from_secs(120), LocalSet::new().run_until(test)).await.unwrap();
}
