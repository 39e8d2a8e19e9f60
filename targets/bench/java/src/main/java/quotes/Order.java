package quotes;

import java.util.List;
import java.util.Optional;
import java.util.Set;

/** What a customer asks a price for. Prices are in cents. */
record Order(String customer, String currency, boolean express, List<Item> items) {
    private static final Set<String> CURRENCIES = Set.of("EUR", "GBP", "USD");

    record Item(String sku, int quantity, long price) {
        Optional<String> problem() {
            if (sku == null || sku.isEmpty() || sku.length() > 32) {
                return Optional.of("a sku has 1 to 32 characters");
            }
            if (quantity < 1 || quantity > 1000) {
                return Optional.of("a quantity is from 1 to 1000");
            }
            return price < 0 || price > 10_000_000 ? Optional.of("a price is from 0 to 10000000") : Optional.empty();
        }
    }

    Optional<String> problem() {
        if (customer == null || customer.isBlank() || customer.length() > 64) {
            return Optional.of("a customer has 1 to 64 characters");
        }
        if (currency == null || !CURRENCIES.contains(currency)) {
            return Optional.of("the currency is EUR, GBP or USD");
        }
        if (items == null || items.isEmpty() || items.size() > 100) {
            return Optional.of("an order has 1 to 100 items");
        }
        for (Item item : items) {
            Optional<String> problem = item == null ? Optional.of("an item is missing") : item.problem();
            if (problem.isPresent()) {
                return problem;
            }
        }
        return Optional.empty();
    }
}
