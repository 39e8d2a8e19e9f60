package spanfuzz.agent.span;

import spanfuzz.agent.link.Report;

/** Where a span first set a 5xx status, or met the exception that may become one. */
final class ErrorSite {
    /** 0 for an exception, whose status is not yet known. */
    final int status;
    final String stack;
    /** How many edges each of the span's tables held by then. */
    final int[] sizes;
    /** Whether a response has only been built, and may never be sent. */
    final boolean isTentative;

    ErrorSite(int status, String stack, int[] sizes, boolean isTentative) {
        this.status = status;
        this.stack = stack;
        this.sizes = sizes;
        this.isTentative = isTentative;
    }

    /** Null unless the answer is a 5xx. The site is null if no hook saw the status being set. */
    static Report.ErrorSite describe(ErrorSite site, int answer, int edgesBefore) {
        if (site == null) {
            return answer < 500 ? null : new Report.ErrorSite(answer, edgesBefore, "");
        }
        return new Report.ErrorSite(site.status == 0 ? answer : site.status, edgesBefore, site.stack);
    }

    /** The first site stays, since the later ones only pass its status on. */
    boolean yieldsTo(int laterStatus) {
        return isTentative && laterStatus != status;
    }
}
