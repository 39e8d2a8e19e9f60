package spanfuzz.agent.payloads;

import spanfuzz.agent.link.Report;

/** The two bodies of one call, which hooks fill while it runs. */
public final class Exchange implements Payloads.Source {
    private final long call;
    private final boolean served;
    private final String protocol;
    private final String operation;
    private final Body request = new Body();
    private final Body response = new Body();
    private volatile boolean ended;

    Exchange(long call, boolean served, String protocol, String operation) {
        this.call = call;
        this.served = served;
        this.protocol = protocol;
        this.operation = operation;
    }

    public Body request() {
        return request;
    }

    public Body response() {
        return response;
    }

    public void end() {
        ended = true;
    }

    /** The call that a span serves has ended by its first report. */
    @Override
    public boolean hasEnded() {
        return served || ended;
    }

    @Override
    public Report.Payload payload() {
        return new Report.Payload(call, served, protocol, operation,
                request.type(), request.bytes(), response.type(), response.bytes());
    }
}
