import io.netty.channel.EventLoop;
import io.netty.channel.nio.NioEventLoopGroup;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/** Usage: Exec. The benchmarks of the micro crate, on Netty's event loop. */
public final class Exec {
    private static final int TASKS = 1_000_000;
    private static final int BURST = 1_000;
    private static final int ROUND_TRIPS = 20_000;
    private static final int TIMERS = 1_000_000;
    private static final int SHORT_TIMERS = 500;
    private static final long SHORT_DELAY_NS = 200_000;

    /** Touched by one loop only. */
    private static final class Counter {
        final CountDownLatch done = new CountDownLatch(1);
        int left;

        Counter(int count) {
            left = count;
        }

        /** Returns whether more are to come. */
        boolean tick() {
            if (--left == 0) {
                done.countDown();
            }
            return left > 0;
        }

        double nanosEach(int count, Runnable start) throws InterruptedException {
            long began = System.nanoTime();
            start.run();
            done.await();
            return (System.nanoTime() - began) / (double) count;
        }
    }

    private static Void pinThisThread(int cpu) throws Exception {
        String tid = Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString();
        Process taskset = new ProcessBuilder("taskset", "-pc", "" + cpu, tid).start();
        if (taskset.waitFor() != 0) {
            throw new IllegalStateException("taskset failed");
        }
        return null;
    }

    private static double foreign(EventLoop loop) throws Exception {
        Counter counter = new Counter(TASKS);
        return counter.nanosEach(TASKS, () -> {
            for (int i = 0; i < TASKS; i++) {
                loop.execute(counter::tick);
            }
        });
    }

    private static void burst(EventLoop loop, Counter counter, int left) {
        for (int i = 0; i < BURST; i++) {
            loop.execute(counter::tick);
        }
        if (left > 1) {
            loop.execute(() -> burst(loop, counter, left - 1));
        }
    }

    private static double local(EventLoop loop) throws Exception {
        Counter counter = new Counter(TASKS);
        return counter.nanosEach(TASKS, () -> loop.execute(() -> burst(loop, counter, TASKS / BURST)));
    }

    private static void serve(EventLoop here, EventLoop there, Counter counter) {
        there.execute(() -> here.execute(() -> {
            if (counter.tick()) {
                serve(here, there, counter);
            }
        }));
    }

    private static double pingPong(EventLoop a, EventLoop b) throws Exception {
        Counter counter = new Counter(ROUND_TRIPS);
        return counter.nanosEach(ROUND_TRIPS, () -> serve(a, b, counter));
    }

    private static double timers(EventLoop loop) throws Exception {
        return loop.submit(() -> {
            Future<?>[] timers = new Future<?>[TIMERS];
            long began = System.nanoTime();
            for (int i = 0; i < TIMERS; i++) {
                timers[i] = loop.schedule(() -> { }, 10_000 + i * 7919L % 50_000, TimeUnit.MILLISECONDS);
            }
            for (Future<?> timer : timers) {
                timer.cancel(false);
            }
            return (System.nanoTime() - began) / (double) TIMERS;
        }).get();
    }

    private static void shortTimer(EventLoop loop, Counter counter, long[] late) {
        long due = System.nanoTime() + SHORT_DELAY_NS;
        loop.schedule(() -> {
            late[counter.left - 1] = System.nanoTime() - due;
            if (counter.tick()) {
                shortTimer(loop, counter, late);
            }
        }, SHORT_DELAY_NS, TimeUnit.NANOSECONDS);
    }

    /** Fills in how late each timer was, and returns the share of the time that the loop was busy. */
    private static double lateness(EventLoop loop, long[] late) throws Exception {
        Callable<Long> threadTime = ManagementFactory.getThreadMXBean()::getCurrentThreadCpuTime;
        long used = loop.submit(threadTime).get();
        Counter counter = new Counter(SHORT_TIMERS);
        double elapsed = counter.nanosEach(1, () -> loop.execute(() -> shortTimer(loop, counter, late)));
        return (loop.submit(threadTime).get() - used) / elapsed;
    }

    /** The third pass: the first two are for the compiler. */
    private static double warm(Callable<Double> benchmark) throws Exception {
        benchmark.call();
        benchmark.call();
        System.gc();
        return benchmark.call();
    }

    public static void main(String[] args) throws Exception {
        EventLoop a = new NioEventLoopGroup(1).next();
        EventLoop b = new NioEventLoopGroup(1).next();
        int status = 1;
        try {
            a.submit(() -> pinThisThread(0)).get();
            b.submit(() -> pinThisThread(1)).get();
            pinThisThread(1);
            double foreign = warm(() -> foreign(a));
            double local = warm(() -> local(a));
            double pingPong = warm(() -> pingPong(a, b));
            double timers = warm(() -> timers(a));
            long[] late = new long[SHORT_TIMERS];
            double busyShare = warm(() -> lateness(a, late));
            Arrays.sort(late);
            System.out.printf(Locale.ROOT,
                    "{\"foreign_ns\":%.1f,\"local_ns\":%.1f,\"ping_pong_ns\":%.1f,\"timer_pair_ns\":%.1f,"
                            + "\"late_p50_us\":%.1f,\"late_p99_us\":%.1f,\"late_busy_share\":%.3f}%n",
                    foreign, local, pingPong, timers,
                    late[SHORT_TIMERS / 2] / 1e3, late[SHORT_TIMERS * 99 / 100] / 1e3, busyShare);
            status = 0;
        } catch (Exception e) {
            e.printStackTrace();
        }
        System.exit(status);
    }
}
