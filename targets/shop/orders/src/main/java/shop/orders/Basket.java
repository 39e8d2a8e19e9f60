package shop.orders;

import static shop.orders.OrderService.FAULTY;

import com.fasterxml.jackson.annotation.JsonProperty;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.function.ToIntFunction;

/** What a customer sends to place an order. The reference is their own name for it, and cannot be used twice. */
record Basket(String reference, @JsonProperty("placed_at") Instant placedAt, String note, List<Item> items) {
    private static final Duration RECENT = Duration.ofMinutes(5);

    record Item(String sku, int quantity) { }

    Basket {
        note = note == null ? "" : note;
    }

    void check() {
        Refusal.fig(reference != null && reference.matches("[\\w-]{1,64}"), "the reference must be 1 to 64 letters");
        Refusal.fig(
            placedAt != null && Duration.between(placedAt, Instant.now()).abs().compareTo(RECENT) < 0,
            "placed_at must be within 5 minutes of now");
        Refusal.fig(note.length() <= (FAULTY ? 2000 : 200), "the note is too long"); // long-note
        Refusal.fig(Text.isWhole(note), "the note holds half a character");
        Refusal.fig(items != null && !items.isEmpty() && items.size() <= 20, "an order has 1 to 20 items");
        for (Item item : items) {
            Refusal.fig(item != null && item.sku != null, "an item needs a sku");
            Refusal.fig(item.quantity >= 1 && item.quantity <= 10_000, "a quantity is from 1 to 10000");
        }
    }

    int units() {
        return items.stream().mapToInt(Item::quantity).sum();
    }

    long subtotal(ToIntFunction<String> prices) {
        long sum = items.stream().mapToLong(item -> (long) prices.applyAsInt(item.sku) * item.quantity).sum();
        return FAULTY ? (int) sum : sum; // total-overflow
    }
}
