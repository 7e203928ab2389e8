import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.TreeMap;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * The tokenizer of a .tflite file that keras_bert exported, read from the zip at that file's end.
 *
 * <p>It needs Java 8 and no library, and threads may share one. On Android, copy the model from the
 * assets to a file first. keras_bert/text/for_apps.py describes the tables.
 *
 * <pre>
 * javac BertTokenizer.java
 * java BertTokenizer model.tflite                  # checks the file's test vectors
 * java BertTokenizer model.tflite - &lt; texts.txt    # prints the ids of each line
 * </pre>
 */
public final class BertTokenizer {
  private static final int MAX_WORD_CHARACTERS = 100;

  /** One row of the model's token_ids, segment_ids and padding_mask. */
  public static final class Inputs {
    public final int[] tokenIds;
    public final int[] segmentIds;
    public final int[] paddingMask;

    private Inputs(int length) {
      tokenIds = new int[length];
      segmentIds = new int[length];
      paddingMask = new int[length];
    }
  }

  /** What the code points from a rule's key up to {@code last} become. */
  private static final class Rule {
    static final int ITSELF = -1;
    int last;
    int[] replacement;
  }

  private final TreeMap<Integer, Rule> rules = new TreeMap<>();
  private final Map<String, Integer> vocabulary = new HashMap<>();
  private final Map<String, Integer> specialIds = new HashMap<>();
  private final Map<String, Integer> addedTokens = new HashMap<>();
  private final Map<String, Integer> markers = new HashMap<>();
  private final List<String> testVectors;

  public BertTokenizer(File model) throws IOException {
    try (ZipFile zip = new ZipFile(model)) {
      List<String> tokens = readLines(zip, "vocab.txt");
      for (int id = 0; id < tokens.size(); id++) {
        vocabulary.put(tokens.get(id), id);
      }
      for (String line : readLines(zip, "normalization.tsv")) {
        addRule(line.split("\t", -1));
      }
      for (String line : readLines(zip, "special_ids.tsv")) {
        String[] columns = line.split("\t");
        int id = Integer.parseInt(columns[1]);
        if (columns[0].equals("marker")) {
          markers.put(tokens.get(id), id);
        } else if (!columns[0].equals("added")) {
          specialIds.put(columns[0], id);
        } else if (!normalize(tokens.get(id)).trim().isEmpty()) {
          addedTokens.put(normalize(tokens.get(id)), id);
        }
      }
      testVectors = readLines(zip, "test_vectors.tsv");
    }
  }

  /** Returns a text's ids, without special tokens or truncation. */
  public List<Integer> encode(String text) {
    List<Integer> ids = new ArrayList<>();
    int start = 0;
    for (int at = 0; at < text.length(); ) {
      String marker = longestAt(markers, text, at);
      if (marker.isEmpty()) {
        at++;
        continue;
      }
      ids.addAll(encodeWithoutMarkers(text.substring(start, at)));
      ids.add(markers.get(marker));
      at += marker.length();
      start = at;
    }
    ids.addAll(encodeWithoutMarkers(text.substring(start)));
    return ids;
  }

  private List<Integer> encodeWithoutMarkers(String text) {
    String normalized = normalize(text) + " ";
    List<Integer> ids = new ArrayList<>();
    int wordStart = 0;
    for (int at = 0; at < normalized.length(); ) {
      String added = longestAt(addedTokens, normalized, at);
      if (added.isEmpty() && normalized.charAt(at) != ' ') {
        at++;
        continue;
      }
      ids.addAll(pieces(normalized.substring(wordStart, at)));
      if (!added.isEmpty()) {
        ids.add(addedTokens.get(added));
      }
      at += Math.max(1, added.length());
      wordStart = at;
    }
    return ids;
  }

  /**
   * Returns "[CLS] text [SEP]" or "[CLS] text [SEP] pair [SEP]", cut to {@code maxLength}.
   *
   * @param pair the second text, or null
   * @param pad whether to pad to {@code maxLength}, as a model of fixed length needs
   */
  public Inputs inputs(String text, String pair, int maxLength, boolean pad) {
    int separators = pair == null ? 1 : specialIds.getOrDefault("separators", 1);
    int budget = maxLength - 1 - separators - (pair == null ? 0 : 1);
    if (budget < 0) {
      throw new IllegalArgumentException("maxLength leaves no room for [CLS] and [SEP].");
    }
    List<Integer> first = encode(text);
    List<Integer> second = encode(pair == null ? "" : pair);
    while (first.size() + second.size() > budget) {
      List<Integer> longer = first.size() > second.size() ? first : second;
      longer.remove(longer.size() - 1);
    }
    first.add(0, specialIds.get("cls"));
    first.addAll(Collections.nCopies(separators, specialIds.get("sep")));
    if (pair != null) {
      second.add(specialIds.get("sep"));
    }

    int length = first.size() + second.size();
    Inputs inputs = new Inputs(pad ? maxLength : length);
    Arrays.fill(inputs.tokenIds, specialIds.get("pad"));
    for (int i = 0; i < length; i++) {
      inputs.tokenIds[i] = i < first.size() ? first.get(i) : second.get(i - first.size());
    }
    int secondSegment = specialIds.getOrDefault("second_segment_id", 1);
    Arrays.fill(inputs.segmentIds, first.size(), length, secondSegment);
    Arrays.fill(inputs.paddingMask, 0, length, 1);
    return inputs;
  }

  /** Throws unless this code gives the ids that the exporter recorded; returns how many it tried. */
  public int checkTestVectors() {
    for (String line : testVectors) {
      String[] columns = line.split("\t", -1);
      String ids = join(encode(columns[0]));
      if (!ids.equals(columns[1])) {
        throw new IllegalStateException(columns[0] + " gives " + ids + ", not " + columns[1]);
      }
    }
    return testVectors.size();
  }

  private String normalize(String text) {
    StringBuilder normalized = new StringBuilder();
    for (int code : text.codePoints().toArray()) {
      Map.Entry<Integer, Rule> rule = rules.floorEntry(code);
      if (rule == null || rule.getValue().last < code) {
        normalized.appendCodePoint(code);
        continue;
      }
      for (int part : rule.getValue().replacement) {
        normalized.appendCodePoint(part == Rule.ITSELF ? code : part);
      }
    }
    return normalized.toString();
  }

  /** Returns the longest of the tokens that starts at {@code at}, or "". */
  private static String longestAt(Map<String, Integer> tokens, String text, int at) {
    String longest = "";
    for (String token : tokens.keySet()) {
      if (token.length() > longest.length() && text.startsWith(token, at)) {
        longest = token;
      }
    }
    return longest;
  }

  private List<Integer> pieces(String word) {
    List<Integer> unknown = Arrays.asList(specialIds.get("unk"));
    if (word.codePointCount(0, word.length()) > MAX_WORD_CHARACTERS) {
      return unknown;
    }
    List<Integer> ids = new ArrayList<>();
    for (int start = 0; start < word.length(); ) {
      String prefix = start == 0 ? "" : "##";
      int end = word.length();
      while (end > start && !vocabulary.containsKey(prefix + word.substring(start, end))) {
        end--;
      }
      if (end == start) {
        return unknown;
      }
      ids.add(vocabulary.get(prefix + word.substring(start, end)));
      start = end;
    }
    return ids;
  }

  private void addRule(String[] columns) {
    String[] range = columns[0].split("-");
    Rule rule = new Rule();
    rule.last = Integer.parseInt(range[range.length - 1], 16);
    rule.replacement =
        Arrays.stream(columns[1].split(" "))
            .filter(part -> !part.isEmpty())
            .mapToInt(part -> part.equals("*") ? Rule.ITSELF : Integer.parseInt(part, 16))
            .toArray();
    rules.put(Integer.parseInt(range[0], 16), rule);
  }

  private static List<String> readLines(ZipFile zip, String name) throws IOException {
    ZipEntry entry = zip.getEntry(name);
    if (entry == null) {
      throw new IOException(zip.getName() + " holds no " + name + ". Export it with keras-bert.");
    }
    return readLines(zip.getInputStream(entry));
  }

  /** Splits at LF alone, since a token or a text may hold any other line separator. */
  private static List<String> readLines(InputStream stream) throws IOException {
    try (Scanner scanner = new Scanner(stream, UTF_8.name())) {
      String content = scanner.useDelimiter("\\A").hasNext() ? scanner.next() : "";
      if (scanner.ioException() != null) {
        throw scanner.ioException();
      }
      List<String> lines = Arrays.asList(content.split("\n", -1));
      return lines.get(lines.size() - 1).isEmpty() ? lines.subList(0, lines.size() - 1) : lines;
    }
  }

  private static String join(List<Integer> ids) {
    return ids.toString().replaceAll("[\\[\\],]", "");
  }

  public static void main(String[] arguments) throws IOException {
    if (arguments.length == 0) {
      System.err.println("Usage: java BertTokenizer MODEL.tflite [- < TEXTS.txt]");
      System.exit(2);
    }
    BertTokenizer tokenizer = new BertTokenizer(new File(arguments[0]));
    System.err.println("All " + tokenizer.checkTestVectors() + " test vectors match.");
    if (arguments.length > 1) {
      for (String line : readLines(System.in)) {
        System.out.println(join(tokenizer.encode(line)));
      }
    }
  }
}
