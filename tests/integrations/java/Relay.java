import java.io.File;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.message.BinaryMessageDecoder;
import org.apache.avro.message.BinaryMessageEncoder;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;
import org.apache.kafka.common.serialization.ByteBufferSerializer;

/** Publishes an event, then prints the first run as JSON. Arguments: SCHEMAS_FOLDER SERVERS PREFIX. */
public class Relay {
    public static void main(String[] arguments) throws Exception {
        Schema eventSchema = new Schema.Parser().parse(new File(arguments[0], "event.avsc"));
        Schema runSchema = new Schema.Parser().parse(new File(arguments[0], "run.avsc"));
        publish(eventSchema, arguments[1], arguments[2] + ".events");
        System.out.println(firstRun(runSchema, arguments[1], arguments[2] + ".triggers"));
    }

    static void publish(Schema schema, String servers, String topic) throws Exception {
        GenericRecord event = new GenericRecordBuilder(schema)
            .set("asset", "sales")
            .set("id", "from-java")
            .set("time", 1_776_902_400_000_001L)
            .set("partition_key", "2026-04-23T05")
            .set("extra", "{\"city\":\"Krak\u00f3w\"}")
            .build();
        ByteBuffer value = new BinaryMessageEncoder<GenericRecord>(GenericData.get(), schema).encode(event);
        Map<String, Object> settings = Map.of("bootstrap.servers", servers);
        try (var producer = new KafkaProducer<>(settings, new ByteBufferSerializer(), new ByteBufferSerializer())) {
            producer.send(new ProducerRecord<>(topic, value)).get();
        }
    }

    static GenericRecord firstRun(Schema schema, String servers, String topic) throws Exception {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", servers,
            "group.id", topic + ".relay",
            "auto.offset.reset", "earliest",
            "isolation.level", "read_committed");
        try (var consumer = new KafkaConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                for (var message : consumer.poll(Duration.ofSeconds(1))) {
                    return new BinaryMessageDecoder<GenericRecord>(GenericData.get(), schema).decode(message.value());
                }
            }
        }
    }
}
