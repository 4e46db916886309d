package com.example;

import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.databind.JavaType;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectMapper.DefaultTyping;
import com.fasterxml.jackson.databind.jsontype.impl.LaissezFaireSubTypeValidator;
import java.io.*;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.*;

/**
 * The Java side of the tests. Each line, in or out, is a name, a tab and JSON.
 *
 * <p>"write" prints the samples. "echo" reads each line as a Spring listener would, with no
 * expected type, and prints the resulting object.
 */
public class Peer {
    public enum Status { NEW, PAID }

    public static class Item {
        public String sku = "käse";
        public int quantity = 2;
    }

    public static class Order {
        public long id = 9007199254740993L;
        public Long customer = 7L;
        public Status status = Status.PAID;
        public BigDecimal total = new BigDecimal("19.90");
        public Date paidAt = new Date(1767323045678L);
        public UUID trace = new UUID(1, 2);
        public byte[] receipt = {1, 2, 3};
        public Item gift = new Item();
        public Item missing;
        public List<Item> items = list(new Item());
        public Item[] returned = {new Item()};
        public Set<String> tags = new HashSet<>(List.of("rush"));
        // These two look like a hint and its value.
        public String[] codes = {"java.util.Date", "x"};
        public List<String> names = list("com.example.Name", "y");
        public Map<Integer, List<Long>> batches = new HashMap<>(Map.of(1, list(5L)));
        public Map<String, Object> extra = new HashMap<>(Map.of(
                "int", 1, "long", 2L, "text", "t", "bytes", new byte[] {4}, "item", new Item(), "list", list(true, 1.5)));
    }

    @SafeVarargs
    static <T> List<T> list(T... elements) {
        return new ArrayList<>(Arrays.asList(elements));
    }

    /** Hints go where GenericJackson2JsonRedisSerializer puts them. */
    static class SpringTyping extends ObjectMapper.DefaultTypeResolverBuilder {
        SpringTyping() {
            super(DefaultTyping.EVERYTHING, LaissezFaireSubTypeValidator.instance);
            init(JsonTypeInfo.Id.CLASS, null).inclusion(JsonTypeInfo.As.PROPERTY);
        }

        @Override
        public boolean useForType(JavaType type) {
            if (type.isArrayType()) {
                return useForType(type.getContentType());
            }
            boolean finalInJdk = type.isFinal() && type.getRawClass().getName().startsWith("java");
            return !(type.isPrimitive() || type.isEnumType() || finalInJdk);
        }
    }

    public static void main(String[] args) throws IOException {
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        var spring = new ObjectMapper().setDefaultTyping(new SpringTyping());
        spring.setTypeFactory(spring.getTypeFactory().withClassLoader(Peer.class.getClassLoader()));

        if (args[0].equals("echo")) {
            var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line; (line = in.readLine()) != null; ) {
                String[] sample = line.split("\t");
                out.println(sample[0] + "\t" + spring.writeValueAsString(spring.readValue(sample[1], Object.class)));
            }
            return;
        }

        var samples = new LinkedHashMap<String, Object>();
        samples.put("order", new Order());
        samples.put("item", new Item());
        samples.put("list", list(new Item(), null));
        samples.put("map", new HashMap<>(Map.of("apples", 3)));
        samples.put("text", "Hello World");
        samples.put("long", 9007199254740993L);
        samples.put("date", new Date(1767323045678L));
        for (var sample : samples.entrySet()) {
            out.println(sample.getKey() + "\t" + spring.writeValueAsString(sample.getValue()));
        }

        // What applications that configure their own mapper write.
        for (var typing : List.of(DefaultTyping.NON_FINAL, DefaultTyping.EVERYTHING)) {
            for (var style : List.of(JsonTypeInfo.As.PROPERTY, JsonTypeInfo.As.WRAPPER_ARRAY)) {
                var mapper = new ObjectMapper().activateDefaultTyping(LaissezFaireSubTypeValidator.instance, typing, style);
                out.println("order " + typing + " " + style + "\t" + mapper.writeValueAsString(new Order()));
            }
        }
    }
}
