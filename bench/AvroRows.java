import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.util.Utf8;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.storage.Converter;

/** Stands in for Confluent's converter, which Maven Central lacks, for flat records of one schema. */
public class AvroRows implements Converter {
  private static final int FRAME_BYTES = 5;
  private GenericDatumReader<GenericRecord> reader;
  private BinaryDecoder decoder;
  private GenericRecord record;

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    reader = new GenericDatumReader<>(new Schema.Parser().parse((String) settings.get("schema")));
  }

  @Override
  public byte[] fromConnectData(String topic, org.apache.kafka.connect.data.Schema of, Object row) {
    throw new UnsupportedOperationException();
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] bytes) {
    decoder =
        DecoderFactory.get().binaryDecoder(bytes, FRAME_BYTES, bytes.length - FRAME_BYTES, decoder);
    try {
      record = reader.read(record, decoder);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    Map<String, Object> row = new HashMap<>();
    for (Schema.Field field : record.getSchema().getFields()) {
      Object value = record.get(field.pos());
      row.put(field.name(), value instanceof Utf8 ? value.toString() : value);
    }
    return new SchemaAndValue(null, row);
  }
}
