package quotes;

/** The price of a valid order, in cents. */
record Quote(String customer, String currency, long subtotal, long discount, long shipping, long tax, long total) {
    static Quote of(Order order) {
        long subtotal = 0;
        long discount = 0;
        for (Order.Item item : order.items()) {
            long amount = item.price() * item.quantity();
            subtotal += amount;
            discount += amount * discountPercent(item) / 100;
        }
        long net = subtotal - discount;
        long shipping = shipping(order, net);
        long tax = (net + shipping) * taxPercent(order.currency()) / 100;
        return new Quote(order.customer(), order.currency(), subtotal, discount, shipping, tax, net + shipping + tax);
    }

    private static int discountPercent(Order.Item item) {
        if (item.sku().startsWith("SALE-")) {
            return 30;
        }
        if (item.quantity() >= 100) {
            return 15;
        }
        return item.quantity() >= 10 ? 5 : 0;
    }

    private static long shipping(Order order, long net) {
        if (order.express()) {
            return order.items().size() > 5 ? 2500 : 1500;
        }
        return net >= 5000 ? 0 : 490;
    }

    private static int taxPercent(String currency) {
        return switch (currency) {
            case "EUR" -> 19;
            case "GBP" -> 20;
            default -> 7;
        };
    }
}
