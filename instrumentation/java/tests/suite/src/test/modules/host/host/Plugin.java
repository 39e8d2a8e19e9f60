package host;

/** Loaded anew for each request. */
public final class Plugin implements Runnable {
    @Override
    public void run() {
    }
}
