//! Blocking work, on executors that run only when the test says so.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use nioxide_channel::executor::{
    EmbeddedEventExecutor, ExecutorBuilder, GroupHandle, MultithreadEventExecutorGroup,
    SingleThreadEventExecutor,
};
use nioxide_channel::*;

use crate::support::*;

type Offloading = EmbeddedChannel<Infallible, String>;

/// Two groups of two executors each, and the work that they have done.
struct Pools {
    executors: [[EmbeddedEventExecutor; 2]; 2],
    groups: [GroupHandle<SingleThreadEventExecutor>; 2],
    done: Arc<Mutex<Vec<String>>>,
}

impl Pools {
    fn new() -> Self {
        let executors = [(); 2].map(|()| [(); 2].map(|()| EmbeddedEventExecutor::new()));
        let groups = executors.each_ref().map(|pair| {
            let mut handles = pair.iter().map(|it| it.handle().clone());
            let next = |_: &_| Ok(handles.next().unwrap());
            MultithreadEventExecutorGroup::from_fn(2, &ExecutorBuilder::new(), next)
                .unwrap()
                .detach()
        });
        Self { executors, groups, done: Arc::default() }
    }

    /// Gives each word of a line to the group that its first digit names, and answers in capitals.
    fn channel(&self, options: &[ChannelOption]) -> Offloading {
        let (groups, done) = (self.groups.clone(), self.done.clone());
        let settings = |it| options.iter().cloned().fold(it, ChannelBuilder::option);
        EmbeddedChannel::with_settings(settings, |pipeline| {
            let picky = Picky(ErrorKind::LimitExceeded);
            pipeline.codec(Lines).outbound(picky).on_read(move |ctx, line| {
                line.split(' ').map(str::to_owned).try_for_each(|word| {
                    let (group, done) = (&groups[usize::from(word.starts_with('1'))], done.clone());
                    let work = move || {
                        assert!(!word.ends_with('!'), "too loud");
                        done.lock().unwrap().push(word.clone());
                        word.to_uppercase()
                    };
                    ctx.offload(group, work, |_, ctx, result| {
                        ctx.write_and_flush(result.unwrap_or_else(|it| format!("{:?}", it.kind())))
                    })
                })
            })
        })
    }

    /// Runs what `group` has, its last executor first, and returns the work that was done.
    fn run(&self, group: usize) -> Vec<String> {
        self.executors[group].iter().rev().for_each(|it| it.run_pending_tasks());
        std::mem::take(&mut self.done.lock().unwrap())
    }
}

#[test]
fn work_for_one_group_runs_in_order_and_channels_spread_out() {
    let pools = Pools::new();
    let (first, second) = (pools.channel(&[]), pools.channel(&[]));
    first.write_inbound("0a\n0b\n0c\n");
    second.write_inbound("0x\n0y\n");
    assert_eq!(pools.run(0), ["0x", "0y", "0a", "0b", "0c"]);
    assert_eq!(first.read_outbound(), "0A\n0B\n0C\n");
    assert_eq!(second.read_outbound(), "0X\n0Y\n");
}

#[test]
fn results_come_in_the_order_of_the_calls() {
    let pools = Pools::new();
    let channel = pools.channel(&[]);
    channel.write_inbound("1a\n0b\n1c\n");
    assert_eq!(pools.run(1), ["1a", "1c"]);
    assert_eq!(channel.read_outbound(), "1A\n");
    pools.run(0);
    assert_eq!(channel.read_outbound(), "0B\n1C\n");
}

#[test]
fn the_order_spans_handlers_and_outlasts_the_removal_of_one() {
    struct Relay(GroupHandle<SingleThreadEventExecutor>, &'static str);

    impl InboundHandler for Relay {
        type In = String;
        type Next = String;
        type Out = String;

        fn channel_read(&mut self, ctx: &mut Context<Self>, line: String) -> Result<()> {
            ctx.offload(&self.0, || (), |this, ctx, _| ctx.write_and_flush(this.1))?;
            ctx.fire_channel_read(line);
            Ok(())
        }
    }

    let pools = Pools::new();
    let relay = |group: usize, name| Relay(pools.groups[group].clone(), name);
    let channel = EmbeddedChannel::new(|pipeline| {
        let pipeline = pipeline.codec(Lines).inbound(relay(0, "slow"));
        pipeline.inbound(relay(1, "gone")).named("gone").inbound(relay(1, "quick"))
    });
    channel.write_inbound("\n");
    pools.run(1);
    edit(&channel, |edit| edit.remove("gone")).unwrap();
    assert_eq!(channel.read_outbound(), "");
    pools.run(0);
    assert_eq!(channel.read_outbound(), "slow\nquick\n");
}

#[test]
fn a_panic_and_a_refusal_are_reported_in_their_turn() {
    let pools = Pools::new();
    let channel = pools.channel(&[]);
    pools.groups[1].shutdown();
    channel.write_inbound("0!\n1a\n0b\n");
    assert_eq!(channel.read_outbound(), "");
    pools.run(0);
    assert_eq!(channel.read_outbound(), "Panicked\nShutdown\n0B\n");
}

#[test]
fn reading_pauses_at_the_first_limit_and_the_call_fails_at_the_second() {
    let pools = Pools::new();
    let channel = pools.channel(&[ChannelOption::OffloadLimits { pause_at: 2, max: 3 }]);
    channel.write_inbound("0a\n0b\n0c\n");
    assert_eq!(pools.run(0), ["0a", "0b"]);
    assert_eq!(channel.read_outbound(), "0A\n0B\n");
    assert_eq!(pools.run(0), ["0c"]);

    let error = channel.expect_error(|it| it.write_inbound("0d 0e 0f 0g\n"));
    assert_mentions(error, &["3 pieces", "OffloadLimits"]);
}

#[test]
fn limits_that_contradict_each_other_are_refused() {
    for (pause_at, max) in [(0, 1), (2, 1)] {
        let refusal = ChannelConfig::new().with(ChannelOption::OffloadLimits { pause_at, max });
        assert_eq!(refusal.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_half_close_and_a_drain_wait_for_the_results() {
    let ends: [fn(&Offloading); 2] =
        [|it| it.write_inbound_eof(), |it| _ = it.channel().drain(SECOND)];
    for end in ends {
        let pools = Pools::new();
        let channel = pools.channel(&[]);
        channel.write_inbound("0a\n1b\n");
        end(&channel);
        pools.run(0);
        assert!(!channel.is_outbound_ended());
        pools.run(1);
        assert_eq!(channel.read_outbound(), "0A\n1B\n");
        assert!(channel.is_outbound_ended());
    }
}

#[test]
fn a_bad_request_closes_after_the_results_before_it() {
    let pools = Pools::new();
    let channel = pools.channel(&[]);
    channel.write_inbound("0a\nbad\n0b\n");
    assert_eq!(channel.expect_error(|_| pools.run(0)).kind(), ErrorKind::Decode);
    assert_eq!(channel.read_outbound(), "0A\n");
    assert!(channel.is_outbound_ended());
    assert!(pools.run(0).is_empty());
}

#[test]
fn no_result_takes_the_place_of_one_that_cannot_be_written() {
    let pools = Pools::new();
    let channel = pools.channel(&[]);
    channel.write_inbound("0a 0b? 0c\n");
    assert_mentions(channel.expect_error(|_| pools.run(0)), &["no questions"]);
    assert_eq!(channel.read_outbound(), "0A\n");
    assert!(channel.is_outbound_ended());
}

#[test]
fn a_close_withdraws_work_that_has_not_begun() {
    let pools = Pools::new();
    let channel = pools.channel(&[]);
    channel.write_inbound("0a\n0b\n");
    channel.write_inbound_eof();
    drop(channel);
    assert!(pools.run(0).is_empty());
    assert_eq!(Arc::strong_count(&pools.done), 1);
}
