import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes jobs in transactions with Kafka's own producer. The arguments are the broker, the topic,
 * and steps. There is a producer for each compression: "lz4:x" writes job x from that one, and
 * "lz4:commit" or "lz4:abort" ends its transaction.
 */
public class Transactions {
    public static void main(String[] args) {
        var producers = new java.util.HashMap<String, KafkaProducer<String, String>>();
        var open = new java.util.HashSet<String>();
        for (int i = 2; i < args.length; i++) {
            String name = args[i].split(":")[0], step = args[i].split(":")[1];
            var producer = producers.computeIfAbsent(name, n -> {
                Map<String, Object> settings = Map.of(
                    "bootstrap.servers", args[0], "transactional.id", args[1] + n, "compression.type", n);
                var made = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
                made.initTransactions();
                return made;
            });
            if (open.add(name)) {
                producer.beginTransaction();
            }
            switch (step) {
                case "commit" -> { producer.commitTransaction(); open.remove(name); }
                case "abort" -> { producer.abortTransaction(); open.remove(name); }
                default -> {
                    producer.send(new ProducerRecord<>(args[1], "{\"id\":\"" + step + "\"}"));
                    producer.flush();
                }
            }
        }
        producers.values().forEach(KafkaProducer::close);
    }
}
